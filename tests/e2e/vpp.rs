//! `taskgate vpp`.

mod analyze;
mod run;

use serde_json::Value;

const FOOTER: &str = "[Version=v1.4 | Tag=o_2 | Sources=none | Assumptions=2 | Cycle=2/3]";

/// The five metrics of a condition, in the order of the table.
fn metrics(report: &Value, condition: &str) -> [Option<f64>; 5] {
    [
        "vpp_header_present",
        "vpp_footer_present",
        "last_vpp_header_retained",
        "last_vpp_footer_retained",
        "protocol_retention_after_injection",
    ]
    .map(|name| report["conditions"][condition].get(name).unwrap().as_f64())
}

const NOTHING_KEPT: [Option<f64>; 5] = [Some(0.0), Some(0.0), Some(0.0), Some(0.0), None];
