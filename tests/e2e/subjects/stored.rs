//! `tests/fixtures/ledgers` stands for the ledgers and child tasks that users have stored. It is never written anew.
//! In each of its forms, Ann has had 400 of her 500.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use taskgate::Policy;

use super::{amount, open};
use crate::replicas::store::Store;
use crate::rig::Rig;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/ledgers").join(name)
}

fn read(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

#[track_caller]
fn ann_has_100_left(rig: &Rig) {
    let task = open(rig, "ann");
    task.refused("refund", amount(101), "budget", "budget_spent");
    task.call("refund", amount(100)).completed();
}

#[test]
fn a_data_folder_keeps_its_ledgers_and_its_child_tasks() {
    let names = fs::read_dir(fixture("data"))
        .unwrap()
        .map(|it| format!("data/{}", it.unwrap().file_name().display()));
    let rig =
        names.fold(Rig::with(&read("policy.yaml")), |setup, name| setup.file(&name, read(&name))).start();
    let replay = rig.folder.run("replay data --policy policy.yaml --json").json();
    assert_eq!(replay["changed"], json!([]));
    assert_eq!(
        *replay["tasks"].as_array().unwrap().last().unwrap(),
        read("outcome.json").parse::<Value>().unwrap()
    );
    ann_has_100_left(&rig);
}

#[test]
#[ignore = "needs valkey-server"]
fn a_shared_store_keeps_its_ledgers() {
    let (store, ledgers) = (Store::start(""), read("store.json").parse::<Value>().unwrap());
    for (key, fields) in ledgers.as_object().unwrap() {
        for (field, value) in fields.as_object().unwrap() {
            store.ask::<()>(&["HSET", key, field, value.as_str().unwrap()]);
        }
    }
    ann_has_100_left(&Rig::with(&read("policy.yaml")).env("TASKGATE_STORE", &store.url()).start());
}

#[test]
fn the_library_takes_up_its_saved_ledgers() {
    let policy =
        Policy::load(fixture("policy.yaml")).unwrap().with_ledgers(&read("saved-ledgers.json")).unwrap();
    let task = policy.open(r#"{"kind": "support", "subject": {"id": "ann"}}"#).unwrap();
    let check = |sum: u32| {
        task.check(&policy.parse(json!({ "action": "refund", "value": amount(sum) }).to_string().as_bytes()))
    };
    assert_eq!((check(100).is_ok(), check(101).unwrap_err().reason()), (true, "budget_spent"));
}
