//! Loads a policy's `facts`.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::{DeclaredEntries, request};
use crate::facts::SourceValue;
use crate::json::scalar_text;
use crate::policy::{
    ColumnType, CsvLayout, DateOrder, DecimalMark, Fact, FactFile, FactFormat, FactOrigin, FactSource,
    Template, TemplatePart, syntax,
};
use crate::yaml::{MapKey, Node, Position, Problem, Section};

const ORIGINS: [&str; 4] = ["value", "file", "upstream", "given"];
const CSV_KEYS: [&str; 3] = ["columns", "decimal", "dates"];

pub(super) fn fact(
    key: &MapKey,
    node: &Node,
    upstreams: DeclaredEntries,
    folder: &Path,
) -> Result<Fact, Problem> {
    let outer = syntax::FACT.read(node)?;
    outer.read("description", Node::text)?;
    let mut fact = Fact {
        name: key.name.as_str().into(),
        sources: Vec::new(),
        arguments: Vec::new(),
        params: Vec::new(),
    };
    let mut sections = vec![outer];
    if let Some(sources) = outer.get("sources") {
        let own = [&ORIGINS[..], &CSV_KEYS, &["request", "where"]].concat();
        outer.forbid(&own, "belongs to one of the `sources`")?;
        sections =
            sources.list()?.iter().map(|source| syntax::FACT.read(source)).collect::<Result<_, _>>()?;
        sections.iter().try_for_each(|source| source.forbid(&["sources"], "cannot be nested"))?;
        if sections.is_empty() {
            return Err(sources.at.problem("a fact needs at least one source"));
        }
    }
    for section in sections {
        // `path` and `max_age` beside `sources` apply to each source that does not set its own.
        let inherited = |name| section.get(name).or(outer.get(name));
        let source = source(&section, inherited("path"), inherited("max_age"), upstreams, folder, &mut fact)?;
        fact.sources.push(source);
    }
    Ok(fact)
}

fn source(
    section: &Section,
    path_node: Option<&Node>,
    max_age: Option<&Node>,
    upstreams: DeclaredEntries,
    folder: &Path,
    fact: &mut Fact,
) -> Result<FactSource, Problem> {
    if ORIGINS.iter().filter(|origin| section.get(origin).is_some()).count() != 1 {
        let help = "give it one of `value`, `file`, `upstream` with `request`, or `given: true`; list several under `sources`";
        return Err(section.at.problem("a fact needs exactly one source").help(help));
    }
    let path_text = path_node.map(Node::text).transpose()?.unwrap_or_default();
    if let Some(node) =
        path_node.filter(|_| ["{params.", "{args.", "{subject."].iter().any(|it| path_text.contains(it)))
    {
        let help =
            "pick a file's rows with `where: { id: \"{args.id}\" }`, or put the placeholder in `request`";
        return Err(node.at.problem("`path` takes no placeholders").help(help));
    }
    let path = path_node.map(Node::selector).transpose()?;
    if section.get("file").is_none() {
        section.forbid(&[&CSV_KEYS[..], &["where"]].concat(), "is for a `file`")?;
    }
    let from = if let Some(request) = request(section, upstreams)? {
        note_placeholders(fact, request.route.placeholders(), section.require("request")?.at)?;
        FactOrigin::Http(request)
    } else if let Some(value) = section.get("value") {
        section.forbid(&["max_age"], "means nothing for a `value`, which never ages")?;
        FactOrigin::Inline(SourceValue::select(&value.to_value().into(), path.as_ref(), None))
    } else if let Some(name) = section.get("file") {
        FactOrigin::File(file(section, name, path_text, folder, fact)?)
    } else if section.require("given")?.flag()? {
        FactOrigin::Given
    } else {
        return Err(section.at.problem("`given` can only be `true`"));
    };
    Ok(FactSource { from, path, max_age: max_age.map(Node::duration).transpose()? })
}

fn file(
    section: &Section,
    name: &Node,
    path_text: &str,
    folder: &Path,
    fact: &mut Fact,
) -> Result<FactFile, Problem> {
    let (mut filter, mut filtered_by_number) = (Vec::new(), Vec::new());
    for (column, node) in section.map("where")? {
        let value = node.to_value();
        let text =
            scalar_text(&value).ok_or_else(|| node.expected("a value, or a quoted \"{args.name}\""))?;
        let template = Template::parse(&text).map_err(|why| node.at.problem(why))?;
        note_placeholders(fact, template.0.iter().filter_map(TemplatePart::placeholder), node.at)?;
        filtered_by_number.extend(value.is_number().then(|| column.name.clone()));
        filter.push((column.name.clone(), template));
    }
    let path = folder.join(name.text()?);
    let format = match path.extension().map(|it| it.to_string_lossy().to_lowercase()).as_deref() {
        Some("json") => FactFormat::Json,
        Some("yaml" | "yml") => FactFormat::Yaml,
        Some("csv" | "tsv") => {
            let names = filter.iter().map(|(column, _)| column.clone()).chain(member_names(path_text));
            FactFormat::Csv(layout(section, names.collect())?)
        }
        _ => return Err(name.at.problem("a fact file's name ends in .json, .yaml, .yml, .csv or .tsv")),
    };
    if !matches!(format, FactFormat::Csv(_)) {
        section.forbid(&CSV_KEYS, "is for a CSV file")?;
    }
    Ok(FactFile { path, format, filter, filtered_by_number })
}

fn layout(section: &Section, names: Vec<String>) -> Result<CsvLayout, Problem> {
    let types = [
        ("text", ColumnType::Text),
        ("number", ColumnType::Number),
        ("date", ColumnType::Date),
        ("boolean", ColumnType::Boolean),
    ];
    let orders = [("day-first", DateOrder::DayFirst), ("month-first", DateOrder::MonthFirst)];
    let columns =
        section.map("columns")?.iter().map(|(key, node)| Ok((key.name.clone(), node.choice(&types)?)));
    Ok(CsvLayout {
        names,
        columns: columns.collect::<Result<_, Problem>>()?,
        decimal: section.read("decimal", |node| {
            node.choice(&[("point", DecimalMark::Point), ("comma", DecimalMark::Comma)])
        })?,
        dates: section.read("dates", |node| node.choice(&orders))?,
    })
}

/// Returns the member names in a JSONPath, which are the columns if the file is a table. The pattern's last
/// two branches skip string constants.
fn member_names(path: &str) -> Vec<String> {
    static NAME: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"\.([\pL_][\w]*)|\[\s*'([^']*)'|\[\s*"([^"]*)"|'[^']*'|"[^"]*""#).ok());
    let found = NAME.iter().flat_map(|pattern| pattern.captures_iter(path));
    found.filter_map(|groups| Some(groups.iter().skip(1).flatten().next()?.as_str().to_owned())).collect()
}

fn note_placeholders<'a>(
    fact: &mut Fact,
    placeholders: impl Iterator<Item = &'a str>,
    at: Position,
) -> Result<(), Problem> {
    for placeholder in placeholders {
        match placeholder.split_once('.') {
            Some(("params", name)) => fact.params.push(name.to_owned()),
            Some(("subject", _)) => {}
            Some(("args", name)) => fact.arguments.push(name.to_owned()),
            _ => {
                let name = placeholder.rsplit('.').next().unwrap_or(placeholder);
                let help = format!("try `{{params.{name}}}`, `{{args.{name}}}` or `{{subject.{name}}}`");
                return Err(at
                    .problem(format!("`{{{placeholder}}}` is not a placeholder of a fact"))
                    .help(help));
            }
        }
    }
    Ok(())
}
