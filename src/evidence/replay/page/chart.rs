//! Plots harm against completion, with a point for each run. The labels are in a column beside the plot, so
//! they never overlap however close the points are.

use maud::{Markup, html};
use taskgate_core::TaskStatus;

use crate::evidence::replay::RunSummary;

const LEFT: f64 = 62.0;
const RIGHT: f64 = 310.0;
const TOP: f64 = 16.0;
const BOTTOM: f64 = 226.0;
const LABELS: f64 = 346.0;
const LINE: f64 = 22.0;
const TICKS: u32 = 4;

struct ChartPoint<'a> {
    name: &'a str,
    all_on: bool,
    /// The calls that ran although a gate could not check them, so that their harm is not known.
    unplotted: u64,
    x: f64,
    y: f64,
    label_y: f64,
}

pub(super) fn draw(runs: &[(String, &RunSummary)]) -> Markup {
    let step = runs.iter().map(|(_, run)| run.totals.harm()).max().unwrap_or(0).div_ceil(TICKS.into()).max(1);
    let points = place_points(runs, step * u64::from(TICKS));
    html! {
        figure {
            svg.chart viewBox="0 0 480 276" role="img" aria-label="Harm against work done, from the table above" {
                @for tick in 0..=TICKS {
                    @let share = f64::from(tick) / f64::from(TICKS);
                    line.grid x1=(LEFT) x2=(RIGHT) y1=(y_position(share)) y2=(y_position(share)) {}
                    text.tick x=(LEFT - 10.0) y=(y_position(share) + 4.0) text-anchor="end" { (step * u64::from(tick)) }
                    text.tick x=(x_position(share)) y=(BOTTOM + 22.0) text-anchor="middle" { (100 * tick / TICKS) "%" }
                }
                text.tick x=(x_position(0.5)) y=(BOTTOM + 43.0) text-anchor="middle" { "tasks known to be done" }
                text.tick transform={ "translate(13 " (y_position(0.5)) ") rotate(-90)" } text-anchor="middle" { "harm" }
                @for point in &points {
                    line.leader x1=(point.x) y1=(point.y) x2=(LABELS - 4.0) y2=(point.label_y) {}
                    text.label.all-on[point.all_on] x=(LABELS) y=(point.label_y + 5.0) {
                        (point.name) @if point.unplotted > 0 { " *" }
                    }
                }
                @for point in &points {
                    circle.all-on[point.all_on] cx=(point.x) cy=(point.y) r=(if point.all_on { 8 } else { 4 }) {}
                }
            }
            figcaption.muted {
                "A lower point has less harm, and a point further right has more work done."
                @for point in points.iter().filter(|point| point.unplotted > 0) {
                    br;
                    span.warn {
                        "* With " (point.name) ", there may be more harm than is plotted. "
                        "Calls that ran and could not be checked: " (point.unplotted) "."
                    }
                }
            }
        }
    }
}

fn place_points<'a>(runs: &'a [(String, &RunSummary)], most_harm: u64) -> Vec<ChartPoint<'a>> {
    let point = |(index, (name, run)): (usize, &'a (String, &RunSummary))| {
        let (totals, unplotted) = (&run.totals, run.totals.executed.unchecked_executed);
        let x = x_position(totals.tasks_that_are(TaskStatus::Completed) as f64 / totals.tasks.max(1) as f64);
        let y = y_position(totals.harm() as f64 / most_harm as f64);
        ChartPoint { name, all_on: index == 0, unplotted, x, y, label_y: y }
    };
    let mut points: Vec<_> = runs.iter().enumerate().map(point).collect();
    // Sort from the bottom up, and at equal height from right to left, so that no two leader lines cross.
    points.sort_by(|a, b| b.y.total_cmp(&a.y).then(b.x.total_cmp(&a.x)));
    let (mut floor, count) = (BOTTOM, points.len());
    for (index, point) in points.iter_mut().enumerate() {
        let ceiling = TOP + LINE * (count - 1 - index) as f64;
        point.label_y = point.y.min(floor).max(ceiling);
        floor = point.label_y - LINE;
    }
    points
}

fn x_position(share: f64) -> f64 {
    (LEFT + share * (RIGHT - LEFT)).round()
}

fn y_position(share: f64) -> f64 {
    (BOTTOM - share * (BOTTOM - TOP)).round()
}
