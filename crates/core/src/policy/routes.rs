//! Finds the tools whose `request` has a given method and path, without looking at the others.

use std::cmp::Reverse;

use http::Method;

use super::{Named, Route, Template, TemplatePart, Tool};

/// One tree whose levels are the upstream, the method and then each segment of the path.
#[derive(Default)]
pub struct RouteTree {
    exact: Named<RouteTree>,
    /// The segments that have a placeholder. Those with the most literal text come first.
    patterns: Vec<(Template, RouteTree)>,
    tools: Vec<String>,
}

impl RouteTree {
    pub(super) fn of(tools: &Named<Tool>) -> Self {
        let mut root = Self::default();
        for (name, request) in tools.iter().filter_map(|(name, tool)| Some((name, tool.request.as_ref()?))) {
            let top = root.exact(&request.upstream).exact(request.route.method.as_str());
            let leaf = request.route.segments.iter().try_fold(top, Self::child);
            leaf.into_iter().for_each(|leaf| leaf.tools.push(name.clone()));
        }
        root
    }

    /// `segments` must be decoded. From left to right, a literal segment is preferred to a placeholder.
    pub fn find(&self, upstream: &str, method: &Method, segments: &[String]) -> &[String] {
        let top = self.exact.get(upstream).and_then(|it| it.exact.get(method.as_str()));
        top.and_then(|top| top.descend(segments)).unwrap_or_default()
    }

    /// Returns the pairs of tools that no request can tell apart.
    pub fn twins<'a>(&'a self, tools: &'a Named<Tool>) -> Vec<(&'a str, &'a str)> {
        let query = |name: &String| Some(tools.get(name)?.request.as_ref()?.route.fixed_query());
        let own = self.tools.iter().filter_map(|name| {
            let first = self.tools.iter().find(|other| query(other) == query(name))?;
            (first != name).then_some((first.as_str(), name.as_str()))
        });
        let children = self.exact.values().chain(self.patterns.iter().map(|(_, node)| node));
        own.chain(children.flat_map(|node| node.twins(tools))).collect()
    }

    fn descend(&self, segments: &[String]) -> Option<&[String]> {
        let Some((segment, rest)) = segments.split_first() else {
            return (!self.tools.is_empty()).then_some(&self.tools);
        };
        let fitting =
            self.patterns.iter().filter(|(it, _)| !segment.is_empty() && it.capture(segment).is_some());
        self.exact
            .get(segment)
            .into_iter()
            .chain(fitting.map(|(_, node)| node))
            .find_map(|it| it.descend(rest))
    }

    fn exact(&mut self, key: &str) -> &mut Self {
        self.exact.entry(key.to_owned()).or_default()
    }

    fn child(&mut self, segment: &Template) -> Option<&mut Self> {
        if let [TemplatePart::Text(text)] = &*segment.0 {
            return Some(self.exact(text));
        }
        let is_alike = |(known, _): &(Template, Self)| known.texts().eq(segment.texts());
        if !self.patterns.iter().any(is_alike) {
            self.patterns.push((segment.clone(), Self::default()));
            self.patterns.sort_by_key(|(it, _)| Reverse(it.texts().map(str::len).sum::<usize>()));
        }
        self.patterns.iter_mut().find(|it| is_alike(it)).map(|(_, node)| node)
    }
}

impl Route {
    /// Returns the part of the query that a request must have exactly as it is written.
    pub fn fixed_query(&self) -> Vec<(&str, Vec<&str>)> {
        let fixed = self.query.iter().filter(|pair| pair.value.lone_placeholder().is_none());
        let mut fixed: Vec<_> = fixed.map(|pair| (&*pair.name, pair.value.texts().collect())).collect();
        fixed.sort();
        fixed
    }
}

impl Template {
    /// Returns the value of each placeholder in `text`. Every placeholder but the last ends as early as it
    /// can.
    pub fn capture<'a>(&self, text: &'a str) -> Option<Vec<(&str, &'a str)>> {
        let mut texts = self.texts();
        let mut rest = text.strip_prefix(texts.next()?)?;
        let (mut found, mut placeholders) =
            (Vec::new(), self.0.iter().filter_map(TemplatePart::placeholder).zip(texts).peekable());
        while let Some((name, after)) = placeholders.next() {
            let (value, tail) = if placeholders.peek().is_some() {
                rest.split_once(after)?
            } else {
                (rest.strip_suffix(after)?, "")
            };
            found.push((name, value));
            rest = tail;
        }
        rest.is_empty().then_some(found)
    }

    /// Returns the text before, between and after the placeholders.
    fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(TemplatePart::text)
    }
}
