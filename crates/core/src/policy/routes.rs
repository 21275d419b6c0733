//! Finds the tools whose `request` has a given method and path, without looking at the others.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use http::Method;
use percent_encoding::percent_decode_str;

use super::{Named, Route, Template, TemplatePart, Tool, UpstreamRoute};

/// One tree whose levels are the upstream, the method and then each segment of the path.
#[derive(Default)]
pub struct RouteTree {
    exact: Named<RouteTree>,
    /// The segments that have a placeholder. Those with the most literal text come first.
    patterns: Vec<(Template, RouteTree)>,
    /// The segments that have a `{name*}`, by how many segments of the route follow them. In each of these
    /// trees, the first level is matched against all the segments that the placeholder stands for.
    subpaths: BTreeMap<Reverse<usize>, RouteTree>,
    tools: Vec<String>,
}

impl RouteTree {
    pub(super) fn of(tools: &Named<Tool>) -> Self {
        let mut root = Self::default();
        for (name, request) in tools.iter().filter_map(|(name, tool)| Some((name, tool.request.as_ref()?))) {
            let top = root.exact(&request.upstream).exact(request.route.method.as_str());
            let Route { segments, subpath, .. } = &request.route;
            let leaf = segments.iter().enumerate().try_fold(top, |node, (at, segment)| match *subpath {
                Some(subpath) if subpath == at => {
                    node.subpaths.entry(Reverse(segments.len() - at - 1)).or_default().child(segment)
                }
                _ => node.child(segment),
            });
            leaf.into_iter().for_each(|leaf| leaf.tools.push(name.clone()));
        }
        root
    }

    /// `segments` must be decoded. From left to right, a literal segment is preferred to a `{name}`, and
    /// that to a `{name*}`.
    pub fn find(&self, upstream: &str, method: &Method, segments: &[String]) -> &[String] {
        let top = self.exact.get(upstream).and_then(|it| it.exact.get(method.as_str()));
        top.and_then(|top| top.descend(segments)).unwrap_or_default()
    }

    /// Whether the path in `target`, which was built from this tool's route, belongs to another tool.
    pub fn leads_elsewhere(&self, tool: &str, request: &UpstreamRoute, target: &str) -> bool {
        let path = target.split('?').next().unwrap_or_default();
        let decoded = path.split('/').skip(1).map(|it| percent_decode_str(it).decode_utf8_lossy().into());
        let found = self.find(&request.upstream, &request.route.method, &decoded.collect::<Vec<_>>());
        !found.is_empty() && !found.iter().any(|name| name == tool)
    }

    /// Returns the pairs of tools that no request can tell apart.
    pub fn twins<'a>(&'a self, tools: &'a Named<Tool>) -> Vec<(&'a str, &'a str)> {
        let query = |name: &String| Some(tools.get(name)?.request.as_ref()?.route.fixed_query());
        let own = self.tools.iter().filter_map(|name| {
            let first = self.tools.iter().find(|other| query(other) == query(name))?;
            (first != name).then_some((first.as_str(), name.as_str()))
        });
        let children = self.exact.values().chain(self.patterns.iter().map(|(_, node)| node));
        own.chain(children.chain(self.subpaths.values()).flat_map(|node| node.twins(tools))).collect()
    }

    fn descend(&self, segments: &[String]) -> Option<&[String]> {
        let Some((segment, rest)) = segments.split_first() else {
            return (!self.tools.is_empty()).then_some(&self.tools);
        };
        self.descend_into(segment, rest).or_else(|| {
            self.subpaths.iter().find_map(|(Reverse(after), node)| {
                let (spanned, rest) = segments.split_at_checked(segments.len().checked_sub(*after)?)?;
                node.descend_into(&spanned.join("/"), rest)
            })
        })
    }

    fn descend_into(&self, segment: &str, rest: &[String]) -> Option<&[String]> {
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
    /// Pairs each segment of the route with the text that it stands for in a request that matches it.
    pub fn align<'a>(&'a self, request: &'a [String]) -> impl Iterator<Item = (&'a Template, Cow<'a, str>)> {
        let extra = request.len().saturating_sub(self.segments.len());
        self.segments.iter().enumerate().filter_map(move |(at, template)| {
            let text = match self.subpath {
                Some(subpath) if at == subpath => request.get(at..=at + extra)?.join("/").into(),
                Some(subpath) if at > subpath => request.get(at + extra)?.into(),
                _ => request.get(at)?.into(),
            };
            Some((template, text))
        })
    }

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
