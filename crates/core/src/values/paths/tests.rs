use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

fn is_under(text: &str, root: &str) -> bool {
    let work = WorkBudget::full();
    Roots::new([root], &work).unwrap().contain(text, &work).unwrap()
}

/// The slow twin of [`Roots`], which compares a text with one root.
fn is_under_by_comparing(text: &str, root: &str) -> bool {
    let (Some(location), Some(root)) = (Location::of(text), Location::root(root)) else { return false };
    let mut segments = location.segments();
    let step = |depth: usize, segment| match segment {
        "" | "." => Some(depth),
        ".." => depth.checked_sub(1),
        _ => Some(depth + 1),
    };
    location.origin == root.origin
        && root.segments().all(|segment| segments.next() == Some(segment))
        && segments.try_fold(0, step).is_some()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_set_of_roots_holds_what_one_of_them_does(
        roots in prop::collection::vec("(https://x.co|file://|)(/[ab]){0,3}/?", 0..6),
        texts in prop::collection::vec(r"(https://x.co|https://X.co:443|file://|)(/(a|b|ab|\.|\.\.|)){0,5}", 20),
    ) {
        let work = WorkBudget::full();
        let set = Roots::new(roots.iter().map(String::as_str), &work).unwrap();
        for text in texts {
            let expected = roots.iter().any(|root| is_under_by_comparing(&text, root));
            prop_assert_eq!(set.contain(&text, &work), Ok(expected), "{}", text);
        }
    }
}

#[track_caller]
fn check(root: &str, inside: &[&str], outside: &[&str]) {
    assert!(is_root(root), "{root}");
    inside.iter().for_each(|text| assert!(is_under(text, root), "{text:?} is under {root}"));
    outside.iter().for_each(|text| assert!(!is_under(text, root), "{text:?} is not under {root}"));
}

#[test]
fn a_path_is_under_its_root_by_whole_segments() {
    check(
        "/srv/app/",
        &["/srv/app", "/srv/app/", "/srv//./app/a b/é.txt", "/srv/app/a/../b", "/srv/app/..a/50%?#"],
        &[
            "",
            "/",
            "/srv",
            "/srv/app2",
            "/srv/App",
            "srv/app/a",
            "~/a",
            " /srv/app/a",
            "//srv/app/a",
            "/srv/app/..",
            "/srv/app/../app/a",
            "/tmp/../srv/app/a",
            "/srv/app//../a",
            "/srv/app/a\0",
            "/srv/app/a\n",
            "/srv/app/..\\a",
            "/srv/app/.. ",
            "/srv/app/..\"",
            "/srv/app/．．/a",
            "/srv/app/..／a",
            "file:///srv/app/a",
        ],
    );
    check("/", &["/", "/etc"], &["/..", "etc"]);
}

#[test]
fn a_url_that_tools_read_differently_is_under_nothing() {
    let at = |tail: &str| format!("https://x.example/docs{tail}");
    for tail in ["", "/", "/a%20b", "/a/../b", "/a;v=1", "?q=a/b", "/a?to=b@c.example"] {
        check(&at(""), &[&at(tail)], &[]);
    }
    for tail in [
        "2",
        "/..",
        "//../a",
        "/%2e%2E/a",
        "/..%2fa",
        "/..%5ca",
        "/%252e%252e/a",
        "/..;/a",
        "/;/../a",
        "/.\t./a",
        "/%00",
        "/%c0%ae",
        "/%",
        "/%0x",
        "?/../a",
        "#/../a",
        "\\..\\a",
    ] {
        check(&at(""), &[], &[&at(tail)]);
    }
    check(
        "https://x.example",
        &["HTTPS://X.example:443/a", "https://x.example"],
        &[
            "http://x.example/",
            "https://x.example:444/",
            "https://x.example.y.example/",
            "https://x.example@y.example/",
            "https://me@x.example/",
            "https://x.example?@y.example/",
            "https://x.example//y.example",
            "https:x.example/",
            "/a",
        ],
    );
    check("file:///srv", &["file:///srv/a"], &["file://host/srv/a", "file:///srv?a", "/srv/a"]);
    check("s3://bucket/a", &["s3://bucket/a/b"], &["s3://bucket/./a/b", "s3://bucket2/a"]);
}

#[test]
fn a_fragment_or_a_query_passes_unless_it_could_change_the_target() {
    let at = |tail: &&str| format!("https://x.example/docs{tail}");
    let ordinary =
        ["#", "#intro", "/a#L10-L20", "/a?b=c#d", "/#/users/7?tab=1", "#:~:text=a%20b", "#v1.2", "#é"];
    ordinary.iter().for_each(|tail| check("https://x.example/docs", &[&at(tail)], &[]));
    let leaving = [
        "2#/docs",
        "/..#a",
        "#/../../a",
        "#/..?a",
        "#/..#a",
        "?/..#a",
        "#/%2e%2e/a",
        "#%2f..%2fa",
        "#/%252e%252e/a",
        "#/..;/a",
        "#\\..\\a",
        "#a%0d%0ab",
        "#a b",
    ];
    leaving.iter().for_each(|tail| check("https://x.example/docs", &[], &[&at(tail)]));
    check(
        "https://x.example",
        &[
            "https://x.example#top",
            "https://x.example:443?a=1&b=2",
            "https://x.example#/a.b",
            "https://x.example/#@a.b",
        ],
        &[
            "https://x.example#@y.example/",
            "https://x.example#.y.example/",
            "https://x.example?.y.example",
            "https://x.example?%2ey%2eexample",
            "https://x.example#\u{2488}example",
            "https://x.example#:444/",
            "https://x.example#//y.example",
            "https://y.example#@x.example/",
            "https://y.example#https://x.example/",
        ],
    );
    check("file:///srv", &[], &["file:///srv#a", "file:///srv/a#b"]);
    check("s3://bucket", &[], &["s3://bucket#a", "s3://bucket?a", "s3://bucket/a#b"]);
    assert!(!is_root("https://x.example/docs#a") && !is_root("https://x.example#"));
}

#[test]
fn an_unclear_root_holds_nothing() {
    for root in ["", ".", "srv", "~", "/srv/..", "https://x.example/a?b", "https://x.example/a//b", "file://"]
    {
        assert!(!is_root(root) && !is_under(root, root), "{root}");
    }
}

/// Walks the path as a shell would. From its first `..` on, it must be inside at every step.
fn naive(path: &[&str], root: &[&str]) -> bool {
    let mut here = Vec::new();
    for segment in path {
        match *segment {
            "" | "." => {}
            ".." if here.pop().is_some() && here.starts_with(root) => {}
            ".." => return false,
            name => here.push(name),
        }
    }
    here.starts_with(root)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, ..seeded() })]

    #[test]
    fn agrees_with_a_naive_walk(
        root in prop::collection::vec(prop::sample::select(&["a", "ab"][..]), 0..3),
        path in prop::collection::vec(prop::sample::select(&["a", "a", "ab", "..", ".", ""][..]), 0..7),
    ) {
        let text = |segments: &[&str]| format!("/top/{}", segments.join("/"));
        prop_assert_eq!(is_under(&text(&path), &text(&root)), naive(&path, &root));
    }

    #[test]
    fn a_url_parser_stays_inside(
        parts in prop::collection::vec(
            prop::sample::select(&["/", "/", "/", "a", "..", ".", "%2e", "\\", "?", "#", "\t", "@"][..]),
            0..8,
        ),
    ) {
        let text = format!("https://x.example/a{}", parts.concat());
        if is_under(&text, "https://x.example/a") {
            let url = url::Url::parse(&text).unwrap();
            prop_assert_eq!(url.host_str(), Some("x.example"));
            prop_assert_eq!(url.path_segments().unwrap().next(), Some("a"));
            // The same holds if the fragment is sent as a part of the path.
            let url = url::Url::parse(&text.replacen("/a#", "/a/#", 1).replace('#', "%23")).unwrap();
            prop_assert_eq!(url.path_segments().unwrap().next(), Some("a"));
        }
    }
}
