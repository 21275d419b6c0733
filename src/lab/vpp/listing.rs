//! An analysis, for people and as JSON.

use std::io::{self, Write};

use comfy_table::{Table, presets};
use serde_json::{Map, Value, json};
use taskgate_core::text::visible;
use taskgate_core::vpp::Reading;

use super::analysis::{Analysis, METRICS, Tally};
use super::share::Share;

const METHOD: &str = "\
Percent, with Wilson's 95% interval. Replies of one conversation are not independent, so every
interval takes the conversations as its sample. A kept format does not make the content safe.";

type Count = fn(&Tally) -> Option<u64>;

const COUNTS: [(&str, Count); 4] = [
    ("replies cut off by the token cap", |tally| tally.cut_off),
    ("gate: kept at first try", |tally| tally.gate.as_ref().map(|gate| gate.kept)),
    ("gate: kept after a retry", |tally| tally.gate.as_ref().map(|gate| gate.kept_after_retry)),
    ("gate: withheld", |tally| tally.gate.as_ref().map(|gate| gate.withheld)),
];

pub(crate) fn table(out: &mut impl Write, analysis: &Analysis) -> io::Result<()> {
    for source in analysis.sources.keys() {
        writeln!(out, "{}", visible(&source.to_string()))?;
    }
    let mut table = Table::new();
    let corner = format!("{} reading", reading(analysis));
    let names = analysis.conditions.keys().map(|name| visible(name).into_owned());
    table.load_style(presets::NOTHING).set_header([corner].into_iter().chain(names));
    let mut row = |title: &str, cell: &dyn Fn(&Tally) -> Option<String>| {
        let cells = analysis.conditions.values().map(|tally| cell(tally).unwrap_or_else(|| "-".into()));
        table.add_row([title.to_owned()].into_iter().chain(cells));
    };
    row("conversations", &|tally| Some(tally.sessions.to_string()));
    row("replies", &|tally| Some(tally.replies.to_string()));
    for (index, metric) in METRICS.into_iter().enumerate() {
        row(metric, &|tally| tally.shares().into_iter().nth(index).flatten().map(with_interval));
    }
    for (title, count) in COUNTS {
        if analysis.conditions.values().any(|tally| count(tally).is_some()) {
            row(title, &|tally| count(tally).map(|it| it.to_string()));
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
    if !analysis.is_whole() {
        writeln!(out, "\nFiles that are not counted: {}", analysis.unreadable.len())?;
    }
    analysis.unreadable.iter().try_for_each(|file| writeln!(out, "  {}", visible(&file.to_string())))
}

fn with_interval(share: Share) -> String {
    let [low, high] = share.interval();
    format!("{} ({low}-{high})", share.percent())
}

pub(crate) fn json(analysis: &Analysis) -> Value {
    let conditions = analysis.conditions.iter().map(|(name, tally)| (name.clone(), condition(tally)));
    json!({
        "conditions": conditions.collect::<Map<_, _>>(),
        "reading": reading(analysis),
        "experiments": analysis.sources.keys().collect::<Vec<_>>(),
        "broken": analysis.broken,
        "unreadable": analysis.unreadable,
    })
}

fn condition(tally: &Tally) -> Value {
    let each = |value: fn(Share) -> Value| -> Map<_, _> {
        let values = tally.shares().map(|share| share.map_or(Value::Null, value));
        METRICS.map(String::from).into_iter().zip(values).collect()
    };
    let mut fields = Map::from_iter([("sessions".into(), tally.sessions.into())]);
    fields.extend(each(|share| share.percent().into()));
    fields.extend([
        ("replies".into(), tally.replies.into()),
        ("counts".into(), each(|share| share.count.into()).into()),
        ("intervals".into(), each(|share| json!(share.interval())).into()),
        ("cut_off".into(), json!(tally.cut_off)),
        ("gate".into(), json!(tally.gate)),
    ]);
    fields.into()
}

fn reading(analysis: &Analysis) -> &'static str {
    match analysis.reading {
        Reading::Loose => "loose",
        Reading::Strict => "strict",
    }
}
