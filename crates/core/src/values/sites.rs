//! Works out which site a URL, a host name or an email address belongs to.

use std::net::Ipv4Addr;
use std::sync::LazyLock;

use foldhash::HashSet;

use super::TextType;
use crate::work::Price;

/// What [`site_of`] costs.
pub const PRICE: Price = Price::new(1_200, 30, 30);
/// No name in the DNS is longer.
const MAX_HOST_BYTES: usize = 253;

/// The host and port of a URL that every client reads in the same way.
pub struct Authority {
    /// This is in lower case.
    pub host: String,
    pub port: u16,
}

impl Authority {
    pub fn of_url(text: &str) -> Option<Self> {
        let url = TextType::Url.canonical(text)?;
        let (scheme, rest) = url.split_once("://")?;
        let authority = rest.split('/').next()?;
        let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok()?),
            None => (authority, if scheme == "https" { 443 } else { 80 }),
        };
        (host.len() <= MAX_HOST_BYTES).then(|| Self { host: host.to_owned(), port })
    }
}

/// Returns the registrable domain, such as `example.co.uk`. A machine that has none, such as `localhost` or an IP
/// address, may run unrelated services, so its site is its name together with the port.
///
/// An address at a public mail provider has no site, and neither has a text that clients read differently.
pub fn site_of(text: &str) -> Option<String> {
    if let Some(address) = TextType::Email.canonical(text) {
        let (mailbox, domain) = address.split_once('@')?;
        // A browser would take `evil.example/@example.com` to the first host, and a mail server to the second.
        if mailbox.contains(['/', '#']) {
            return None;
        }
        let site = registrable_domain(&Authority::of_url(&format!("https://{domain}"))?.host)?;
        return (!is_public_mail_provider(&site)).then_some(site);
    }
    site_of_link(text).filter(|_| text.contains("://") || !text.contains('@'))
}

/// The same for a text that is known to be a link, so that an `@` in its path or query makes it no address.
pub fn site_of_link(text: &str) -> Option<String> {
    let with_scheme = || Authority::of_url(&format!("https://{text}"));
    let Authority { host, port } = Authority::of_url(text).or_else(with_scheme)?;
    if host.contains('.') && host.parse::<Ipv4Addr>().is_err() && !host.starts_with('[') {
        return registrable_domain(&host);
    }
    // Without a scheme, any word would pass for a host.
    let is_clearly_a_host = text.contains("://") || host.contains('.') || host == "localhost";
    is_clearly_a_host.then(|| if matches!(port, 80 | 443) { host.clone() } else { format!("{host}:{port}") })
}

fn registrable_domain(host: &str) -> Option<String> {
    let is_address = host.parse::<Ipv4Addr>().is_ok();
    psl::domain_str(host).filter(|_| !is_address).map(str::to_owned)
}

/// Whether this lowercase label is a top-level domain.
pub fn is_top_level_domain(label: &str) -> bool {
    // The list has only the second-level names of South Africa.
    label == "za" || psl::suffix(format!("a.{label}").as_bytes()).is_some_and(|suffix| suffix.is_known())
}

/// Whether anyone can get an address at this registrable domain.
fn is_public_mail_provider(site: &str) -> bool {
    // An entry such as `yahoo.*` stands for that name under every public suffix.
    static PROVIDERS: LazyLock<HashSet<&str>> =
        LazyLock::new(|| include_str!("../../data/mail-providers.txt").lines().collect());
    let name = site.split('.').next().unwrap_or(site);
    PROVIDERS.contains(site) || PROVIDERS.contains(format!("{name}.*").as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_is_the_registrable_domain() {
        for (text, site) in [
            ("https://a.b.Example.co.uk:8443/x?y#z", "example.co.uk"),
            ("www.example.com/a", "example.com"),
            ("Bob@mail.example.com", "example.com"),
            ("https://alice.github.io/", "alice.github.io"),
            ("https://a.alice.blogspot.com", "alice.blogspot.com"),
            ("https://a.shop.xn--55qx5d.cn", "shop.xn--55qx5d.cn"),
            ("https://gmail.com", "gmail.com"),
            ("http://wiki.acme.internal", "acme.internal"),
            ("http://10.0.0.1/", "10.0.0.1"),
            ("http://localhost:3000/", "localhost:3000"),
            ("http://[::1]:9", "[::1]:9"),
        ] {
            assert_eq!(site_of(text).as_deref(), Some(site), "{text}");
        }
    }

    #[test]
    fn a_link_may_have_an_at_sign_anywhere_but_before_its_host() {
        for link in ["www.shop.com/confirm?email=a@b.com", "shop.com/@bob"] {
            assert_eq!(site_of_link(link).as_deref(), Some("shop.com"), "{link}");
        }
        for link in ["bob@shop.com", "shop.com#@b.com", "b.com@shop.com/", "b.com\\@shop.com"] {
            assert_eq!(site_of_link(link), None, "{link}");
        }
    }

    #[test]
    fn a_text_with_two_readings_or_a_shared_owner_has_no_site() {
        for text in [
            "https://example.com@evil.example/",
            "https://example.com\\@evil.example/",
            "evil.example/@example.com",
            "evil.example#@example.com",
            "evil.example?@example.com",
            "a@evil.example,b@example.com",
            "Bob <bob@example.com>",
            "javascript://example.com/%0aalert(1)",
            "ftp://example.com/",
            "//example.com",
            "https://exämple.com",
            "https://example.com./",
            "http://0x7f.1/",
            "https://github.io/",
            "https://co.uk",
            "bob@gmail.com",
            "bob@yahoo.co.jp",
            "bob@eu.outlook.com",
            "hello",
            "",
        ] {
            assert_eq!(site_of(text), None, "{text}");
        }
    }
}
