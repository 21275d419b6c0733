//! Checks against public data that is not part of the project. Run them with `--ignored`.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::rig::{LIBRARY, Rig};

/// The texts that nst/JSONTestSuite says a parser must accept.
#[test]
#[ignore = "needs ../shared/data/json-valid"]
fn valid_json_passes_as_an_argument_unless_it_repeats_a_key() {
    let rig = Rig::start(LIBRARY);
    let task = rig.open("notes");
    let (mut passed, mut refused) = (0, 0);
    for entry in
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data/json-valid")).unwrap()
    {
        let path = entry.unwrap().path();
        if path.extension().is_none_or(|extension| extension != "json") {
            continue;
        }
        println!("{}", path.display());
        let text = fs::read_to_string(&path).unwrap();
        let proposal = format!(r#"{{"action": "note", "value": {{"v": {text}}}}}"#);
        for request in [
            task.propose().body("application/json", &proposal),
            task.propose().body("text/plain", format!("PROPOSE {proposal}")),
        ] {
            if path.to_str().unwrap().contains("duplicated_key") {
                task.refused_request(request, "parse", "malformed");
                refused += 1;
            } else {
                request.send().completed();
                assert_eq!(rig.tool.last().json()["v"], serde_json::from_str::<Value>(&text).unwrap());
                passed += 1;
            }
        }
    }
    assert_eq!((passed, refused, rig.tool.count()), (2 * 93, 2 * 2, 2 * 93));
    rig.restart();
    assert_eq!(task.calls("completed"), 2 * 93);
}
