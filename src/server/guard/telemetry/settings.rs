//! Reads OpenTelemetry's standard variables. A header or a URL may hold a secret, so no message repeats one.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use rustls::pki_types::pem::PemObject;

use super::context::Sampler;
use super::otlp::AttributeValue;
use crate::upstream::config::{HttpEndpoint, http_url};

const DEFAULT_URL: &str = "http://localhost:4318/v1/traces";

pub(super) struct TelemetrySettings {
    pub(super) spans: SpanSettings,
    pub(super) export: ExportSettings,
    /// The settings that were given and have no effect.
    pub(super) ignored: Vec<String>,
}

pub(super) struct SpanSettings {
    pub(super) sampler: Sampler,
    /// Whether trace context is taken from callers and passed on to tools.
    pub(super) propagates: bool,
    pub(super) includes_arguments: bool,
}

pub(super) struct ExportSettings {
    pub(super) collector: HttpEndpoint,
    pub(super) gzip: bool,
    pub(super) resource: Vec<(String, AttributeValue)>,
    pub(super) queue_size: usize,
    pub(super) batch_size: usize,
    /// The longest that a span waits for its batch to fill.
    pub(super) delay: Duration,
    /// How long all the attempts to send one batch may take.
    pub(super) batch_timeout: Duration,
}

/// The `OTEL_…` variables that have not been read yet.
struct Variables(BTreeMap<String, String>);

struct Variable {
    name: String,
    value: String,
}

impl TelemetrySettings {
    /// Returns `None` if the variables ask for no spans.
    pub(super) fn read(environment: impl Iterator<Item = (String, String)>) -> Result<Option<Self>> {
        let is_set = |(name, value): &(String, String)| name.starts_with("OTEL_") && !value.trim().is_empty();
        let mut variables = Variables(environment.filter(is_set).collect());
        let exporter = variables.take("OTEL_TRACES_EXPORTER");
        let endpoint = variables.take_otlp("ENDPOINT");
        let is_off = variables.take("OTEL_SDK_DISABLED").is_some_and(|it| it.is("true"))
            || exporter.as_ref().map_or(endpoint.is_none(), |it| it.is("none"));
        if is_off {
            return Ok(None);
        }
        exporter.map(|it| it.one_of(&["otlp", "none"])).transpose()?;
        let export = variables.export_settings(endpoint)?;
        let propagators = variables.take("OTEL_PROPAGATORS").map_or("tracecontext".into(), |it| it.value);
        let propagators: Vec<_> = propagators.split(',').map(|it| it.trim().to_ascii_lowercase()).collect();
        let content = variables.take("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
        let spans = SpanSettings {
            sampler: variables.sampler()?,
            propagates: propagators.iter().any(|it| it == "tracecontext"),
            includes_arguments: content
                .is_some_and(|it| it.is("true") || it.is("span_only") || it.is("span_and_event")),
        };
        let unsupported = propagators.iter().filter(|it| !["tracecontext", "none"].contains(&it.as_str()));
        let unsupported = unsupported.map(|name| format!("{name:?} in OTEL_PROPAGATORS"));
        Ok(Some(Self { spans, export, ignored: variables.0.into_keys().chain(unsupported).collect() }))
    }
}

impl Variables {
    fn take(&mut self, name: &str) -> Option<Variable> {
        self.0.remove_entry(name).map(|(name, value)| Variable { name, value: value.trim().to_owned() })
    }

    /// An exporter's setting for traces comes before the one for all signals.
    fn take_otlp(&mut self, setting: &str) -> Option<Variable> {
        let general = self.take(&format!("OTEL_EXPORTER_OTLP_{setting}"));
        self.take(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}")).or(general)
    }

    fn export_settings(&mut self, endpoint: Option<Variable>) -> Result<ExportSettings> {
        let protocol = self.take_otlp("PROTOCOL").map(|it| it.one_of(&["http/protobuf"])).transpose();
        protocol.map_err(|error| anyhow::anyhow!("{error}, which collectors usually take on port 4318"))?;
        let compression = self.take_otlp("COMPRESSION").map(|it| it.one_of(&["gzip", "none"])).transpose()?;
        let queue_size = positive(self.take("OTEL_BSP_MAX_QUEUE_SIZE"), 2048)? as usize;
        let batch_size = positive(self.take("OTEL_BSP_MAX_EXPORT_BATCH_SIZE"), 512)? as usize;
        Ok(ExportSettings {
            collector: self.collector(endpoint)?,
            gzip: compression == Some("gzip"),
            resource: self.resource()?,
            queue_size,
            batch_size: batch_size.min(queue_size),
            delay: milliseconds(self.take("OTEL_BSP_SCHEDULE_DELAY"), 5000)?,
            batch_timeout: milliseconds(self.take("OTEL_BSP_EXPORT_TIMEOUT"), 30_000)?,
        })
    }

    fn collector(&mut self, endpoint: Option<Variable>) -> Result<HttpEndpoint> {
        let (name, url) = endpoint.as_ref().map_or(("", DEFAULT_URL), |it| (&it.name, &it.value));
        let mut url =
            http_url(url).with_context(|| format!("{name} is not a URL such as http://collector:4318"))?;
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "{name} holds credentials; put them in OTEL_EXPORTER_OTLP_HEADERS"
        );
        if name == "OTEL_EXPORTER_OTLP_ENDPOINT" {
            url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
        }
        let identity = match (self.take_otlp("CLIENT_CERTIFICATE"), self.take_otlp("CLIENT_KEY")) {
            (Some(chain), Some(key)) => Some(chain.read_pem()?).zip(key.read_pem()?.into_iter().next()),
            (None, None) => None,
            _ => bail!(
                "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY need each other"
            ),
        };
        Ok(HttpEndpoint {
            url,
            headers: self.take_otlp("HEADERS").map(|it| it.headers()).transpose()?.unwrap_or_default(),
            templates: Vec::new(),
            timeout: milliseconds(self.take_otlp("TIMEOUT"), 10_000)?,
            roots: self.take_otlp("CERTIFICATE").map(|it| it.read_pem()).transpose()?,
            identity,
        })
    }

    fn resource(&mut self) -> Result<Vec<(String, AttributeValue)>> {
        let defaults = [("service.name", "taskgate"), ("service.version", env!("CARGO_PKG_VERSION"))];
        let mut resource = BTreeMap::from(defaults.map(|(key, value)| (key.to_owned(), value.to_owned())));
        resource.extend(
            self.take("OTEL_RESOURCE_ATTRIBUTES").map(|it| it.pairs()).transpose()?.unwrap_or_default(),
        );
        resource.extend(self.take("OTEL_SERVICE_NAME").map(|it| ("service.name".to_owned(), it.value)));
        Ok(resource.into_iter().map(|(key, value)| (key, AttributeValue::Text(value))).collect())
    }

    fn sampler(&mut self) -> Result<Sampler> {
        let names = [
            "parentbased_always_on",
            "parentbased_always_off",
            "parentbased_traceidratio",
            "always_on",
            "always_off",
            "traceidratio",
        ];
        let name = self.take("OTEL_TRACES_SAMPLER").map(|it| it.one_of(&names)).transpose()?;
        let name = name.unwrap_or("parentbased_always_on");
        let ratio = match name.trim_start_matches("parentbased_") {
            "always_on" => 1.0,
            "always_off" => 0.0,
            _ => {
                let ratio = self.take("OTEL_TRACES_SAMPLER_ARG").map_or(Ok(1.0), |it| it.value.parse());
                let ratio = ratio.ok().filter(|ratio| (0.0..=1.0).contains(ratio));
                ratio.context("OTEL_TRACES_SAMPLER_ARG must be a number from 0 to 1")?
            }
        };
        Ok(Sampler { follows_parent: name.starts_with("parentbased_"), ratio })
    }
}

impl Variable {
    fn is(&self, word: &str) -> bool {
        self.value.eq_ignore_ascii_case(word)
    }

    fn one_of(&self, supported: &[&'static str]) -> Result<&'static str> {
        let Self { name, value } = self;
        let found = supported.iter().copied().find(|word| self.is(word));
        found.with_context(|| format!("{name}={value:?} is not supported; use {}", supported.join(" or ")))
    }

    /// Reads a list such as `a=1,b=two%20words`.
    fn pairs(&self) -> Result<Vec<(String, String)>> {
        let decode = |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into_owned());
        let pair = |entry: &str| {
            let (key, value) = entry.split_once('=').filter(|(key, _)| !key.trim().is_empty())?;
            decode(key).zip(decode(value))
        };
        let pairs = self.value.split(',').filter(|entry| !entry.trim().is_empty()).map(pair);
        pairs.collect::<Option<_>>().with_context(|| format!("{} is not a list such as a=1,b=2", self.name))
    }

    fn headers(&self) -> Result<HeaderMap> {
        let header = |(name, value): (String, String)| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        };
        let headers = self.pairs()?.into_iter().map(header).collect::<Option<_>>();
        headers.with_context(|| format!("{} has a character that no header may have", self.name))
    }

    fn read_pem<T: PemObject>(&self) -> Result<Vec<T>> {
        let text = crate::files::read_text(Path::new(&self.value), 4 << 20);
        let text = text.with_context(|| format!("the file that {} names cannot be read", self.name))?;
        let found = T::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>().ok();
        found
            .filter(|all| !all.is_empty())
            .with_context(|| format!("the file that {} names holds no PEM data of that kind", self.name))
    }
}

fn positive(variable: Option<Variable>, default: u32) -> Result<u32> {
    let Some(Variable { name, value }) = variable else { return Ok(default) };
    value.parse().ok().filter(|it| *it > 0).with_context(|| format!("{name} must be a whole number above 0"))
}

fn milliseconds(variable: Option<Variable>, default: u32) -> Result<Duration> {
    positive(variable, default).map(|count| Duration::from_millis(count.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `variables` is a list such as `A=1 B=2`, without the prefix `OTEL_`.
    fn read(variables: &str) -> Result<Option<TelemetrySettings>> {
        let pairs = variables.split_whitespace().map(|it| it.split_once('=').unwrap());
        TelemetrySettings::read(pairs.map(|(name, value)| (format!("OTEL_{name}"), value.to_owned())))
    }

    #[test]
    fn an_endpoint_or_an_exporter_turns_it_on() {
        let url = |variables| read(variables).unwrap().map(|it| it.export.collector.url.to_string());
        for (variables, expected) in [
            ("SERVICE_NAME=shop EXPORTER_OTLP_PROTOCOL=grpc EXPORTER_OTLP_ENDPOINT=", None),
            ("EXPORTER_OTLP_ENDPOINT=http://a SDK_DISABLED=TRUE", None),
            ("EXPORTER_OTLP_ENDPOINT=http://a TRACES_EXPORTER=none", None),
            ("TRACES_EXPORTER=otlp SDK_DISABLED=false", Some(DEFAULT_URL)),
            ("EXPORTER_OTLP_ENDPOINT=http://a/otlp/", Some("http://a/otlp/v1/traces")),
            (
                "EXPORTER_OTLP_ENDPOINT=http://a EXPORTER_OTLP_TRACES_ENDPOINT=http://b/in",
                Some("http://b/in"),
            ),
        ] {
            assert_eq!(url(variables).as_deref(), expected, "{variables}");
        }
    }

    #[test]
    fn a_mistake_names_its_variable_and_repeats_no_secret() {
        for variable in [
            "TRACES_EXPORTER=zipkin",
            "EXPORTER_OTLP_ENDPOINT=hunter2:4318",
            "EXPORTER_OTLP_ENDPOINT=http://ann:hunter2@a",
            "EXPORTER_OTLP_TRACES_PROTOCOL=http/json",
            "EXPORTER_OTLP_COMPRESSION=zstd",
            "EXPORTER_OTLP_HEADERS=hunter2",
            "EXPORTER_OTLP_HEADERS=key=hunter2%0A",
            "EXPORTER_OTLP_TIMEOUT=5s",
            "EXPORTER_OTLP_CERTIFICATE=hunter2.pem",
            "EXPORTER_OTLP_CLIENT_KEY=hunter2.pem",
            "BSP_MAX_QUEUE_SIZE=0",
            "TRACES_SAMPLER=xray",
            "TRACES_SAMPLER_ARG=NaN",
            "RESOURCE_ATTRIBUTES==1",
        ] {
            let error = read(&format!("TRACES_EXPORTER=otlp TRACES_SAMPLER=traceidratio {variable}")).err();
            let (message, name) = (format!("{:#}", error.unwrap()), variable.split('=').next().unwrap());
            assert!(message.contains(name) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn what_has_no_effect_is_listed() {
        let variables = "TRACES_EXPORTER=otlp PROPAGATORS=tracecontext,b3 METRICS_EXPORTER=otlp \
            TRACES_SAMPLER=parentbased_traceidratio TRACES_SAMPLER_ARG=0.25";
        let TelemetrySettings { spans, ignored, .. } = read(variables).unwrap().unwrap();
        assert_eq!(ignored, ["OTEL_METRICS_EXPORTER", "\"b3\" in OTEL_PROPAGATORS"]);
        assert_eq!((spans.propagates, spans.sampler), (true, Sampler { follows_parent: true, ratio: 0.25 }));
    }
}
