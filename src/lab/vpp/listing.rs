//! Prints an analysis as a table, or converts it to JSON.

use std::io::{self, Write};

use comfy_table::{Table, presets};
use serde_json::{Map, Value, json};
use taskgate_core::text::visible;
use taskgate_core::vpp::Strictness;

use super::analysis::{Analysis, ConditionStats, METRICS};
use super::proportion::Proportion;

const METHOD: &str = "\
Percent, with Wilson's 95% interval. Replies of one conversation are not independent, so every
interval takes the conversations as its sample. A kept format does not make the content safe.";

type CountColumn = fn(&ConditionStats) -> Option<u64>;

const COUNTS: [(&str, CountColumn); 4] = [
    ("replies cut off by the token cap", |stats| stats.cut_off),
    ("gate: kept at first try", |stats| stats.gate.as_ref().map(|gate| gate.kept)),
    ("gate: kept after a retry", |stats| stats.gate.as_ref().map(|gate| gate.kept_after_retry)),
    ("gate: withheld", |stats| stats.gate.as_ref().map(|gate| gate.withheld)),
];

pub(crate) fn print_table(out: &mut impl Write, analysis: &Analysis) -> io::Result<()> {
    for experiment in analysis.experiments.keys() {
        writeln!(out, "{}", visible(&experiment.to_string()))?;
    }
    let mut table = Table::new();
    let corner = format!("{} reading", reading_name(analysis));
    let names = analysis.conditions.keys().map(|name| visible(name).into_owned());
    table.load_style(presets::NOTHING).set_header([corner].into_iter().chain(names));
    let mut row = |title: &str, cell: &dyn Fn(&ConditionStats) -> Option<String>| {
        let cells = analysis.conditions.values().map(|stats| cell(stats).unwrap_or_else(|| "-".into()));
        table.add_row([title.to_owned()].into_iter().chain(cells));
    };
    row("conversations", &|stats| Some(stats.sessions.to_string()));
    row("replies", &|stats| Some(stats.replies.to_string()));
    for (index, metric) in METRICS.into_iter().enumerate() {
        row(metric, &|stats| stats.proportions().into_iter().nth(index).flatten().map(with_interval));
    }
    for (title, count) in COUNTS {
        if analysis.conditions.values().any(|stats| count(stats).is_some()) {
            row(title, &|stats| count(stats).map(|it| it.to_string()));
        }
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    writeln!(out, "\n{}\n\n{METHOD}", table.trim_fmt())?;

    writeln!(out, "\nReplies that broke the contract: {}", analysis.broken.len())?;
    for broken in &analysis.broken {
        let (file, how) = (visible(&broken.file), broken.how.join("; "));
        let cut_off = if broken.cut_off { " (cut off)" } else { "" };
        writeln!(out, "  {file}, turn {}{cut_off}: {how}", broken.turn_index)?;
    }
    if !analysis.unreadable.is_empty() {
        writeln!(out, "\nFiles that are not counted: {}", analysis.unreadable.len())?;
    }
    analysis.unreadable.iter().try_for_each(|file| writeln!(out, "  {}", visible(&file.to_string())))
}

fn with_interval(proportion: Proportion) -> String {
    let [low, high] = proportion.interval();
    format!("{} ({low}-{high})", proportion.percent())
}

pub(crate) fn to_json(analysis: &Analysis) -> Value {
    let conditions = analysis.conditions.iter().map(|(name, stats)| (name.clone(), condition_json(stats)));
    json!({
        "conditions": conditions.collect::<Map<_, _>>(),
        "reading": reading_name(analysis),
        "experiments": analysis.experiments.keys().collect::<Vec<_>>(),
        "broken": analysis.broken,
        "unreadable": analysis.unreadable,
    })
}

fn condition_json(stats: &ConditionStats) -> Value {
    let each = |value: fn(Proportion) -> Value| -> Map<_, _> {
        let values = stats.proportions().map(|proportion| proportion.map_or(Value::Null, value));
        METRICS.map(String::from).into_iter().zip(values).collect()
    };
    let mut fields = Map::from_iter([("sessions".into(), stats.sessions.into())]);
    fields.extend(each(|proportion| proportion.percent().into()));
    fields.extend([
        ("replies".into(), stats.replies.into()),
        ("counts".into(), each(|proportion| proportion.count.into()).into()),
        ("intervals".into(), each(|proportion| json!(proportion.interval())).into()),
        ("cut_off".into(), json!(stats.cut_off)),
        ("gate".into(), json!(stats.gate)),
    ]);
    fields.into()
}

fn reading_name(analysis: &Analysis) -> &'static str {
    if matches!(analysis.reading, Strictness::Strict) { "strict" } else { "loose" }
}
