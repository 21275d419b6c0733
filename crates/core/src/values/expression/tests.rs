use serde_json::{Value, json};

use super::*;
use crate::work::OutOfSteps;

pub(super) fn compile(source: &str) -> Expression {
    let node = Node::parse(&json!({ "cel": source }).to_string()).unwrap();
    Expression::compile(node.get("cel").unwrap(), "value", &["params"]).map_err(|it| it.message).unwrap()
}

fn cel(value: &Value) -> CelValue<'static> {
    to_cel(value, &WorkBudget::full()).unwrap()
}

pub(super) fn evaluate(source: &str, value: &Value, work: &WorkBudget) -> WorkResult<Option<bool>> {
    compile(source).evaluate(&[("value", Some(&cel(value)))], &mut EvaluationCache::default(), work)
}

#[test]
fn paying_for_work_changes_no_result() {
    let values = json!([
        0, 1, 1.5, -1, 1e19, 1e300, "a", "é", "", null, true, [], [1, 2], [1, "a", [1]], ["a", "b"], {"a": 1},
        {"a": {"b": [1]}, "b": 0}, [0.5],
    ]);
    let params = json!({"all": values, "map": {"a": 1}});
    for source in [
        "value in params.all",
        "dyn(1.0) in params.all && [1.0, 2u] in params.all && !(value in [1, 'a'])",
        "value in params.map || value in params",
        "1 in value",
        "[[1], [2]].all(params, 1 in params) || value == 1",
        "params.all[value] == 0 || params.map[value] == 1",
        "[5, 6][dyn(1.0)] == 6 && {10000000000000000000u: true}[dyn(1e19)]",
        "value.all(x, x > 0) || value.exists(x, x == 'a')",
        "value.exists_one(x, size(x) == 1)",
        "size(value.filter(x, x != 1).map(x, [x, value])) == 1",
        "value + value == value || value * 2 > 1 || -value < 0",
        "has(value.a) ? value.a.b[0] == 1 : value.size() > 0",
        "string(value).startsWith('1') || value.contains('a') || int(value) == 0",
        "type(value) == list && bytes('a') < b'b' && {'k': value}.k == value",
    ] {
        let (expression, plain) = (compile(source), Program::compile(source).unwrap());
        // One cache serves all the values, so `in` both scans its list and uses an index.
        let (constant, mut cache) = (cel(&params), EvaluationCache::default());
        for value in values.as_array().unwrap() {
            let mut context = Context::default();
            context.add_variable_as_val("value", cel(value));
            context.add_variable_as_val("params", cel(&params));
            let expected = match plain.execute(&context) {
                Ok(cel::Value::Bool(holds)) => Some(holds),
                _ => None,
            };
            let variables = [("value", Some(&cel(value))), ("params", Some(&constant))];
            let found = expression.evaluate(&variables, &mut cache, &WorkBudget::full());
            assert_eq!(found, Ok(expected), "{source} for {value}");
        }
    }
}

#[test]
fn every_way_to_multiply_work_runs_out() {
    let (numbers, text) = (json!(vec![1; 300]), json!({"text": "a".repeat(20_000), "list": vec![1; 300]}));
    let doubled = (0..7).fold("true".to_owned(), |inner, _| format!("[x + x + x + x].all(x, {inner})"));
    for (source, value) in [
        ("value.all(a, value.all(b, a == b))", &numbers),
        ("value.all(a, value.all(b, a == b)) || true", &numbers),
        ("value.map(a, value).size() > 0", &numbers),
        ("value.all(a, value == value)", &numbers),
        ("value.all(a, !(0 in value))", &numbers),
        ("value.list.all(a, !value.text.contains('b'))", &text),
        ("value.list.all(a, value.text.matches('^a*$'))", &text),
        ("value.list.all(a, value[value.text] == 1)", &text),
        ("value.text.matches('a.{50}b')", &text),
        ("'a'.matches(value)", &json!(r"(\pL{100}){100}")),
        (&format!("[value].all(x, {doubled})"), &json!("a".repeat(100))),
    ] {
        assert_eq!(evaluate(source, value, &WorkBudget::new(1_000_000)), Err(OutOfSteps), "{source}");
    }
}

#[test]
fn a_loop_over_a_map_costs_the_same_each_time() {
    let map: Value = (0..50).map(|index| (format!("k{index}"), json!("a".repeat(index)))).collect();
    let steps = || {
        let work = WorkBudget::full();
        assert_eq!(evaluate("value.exists(key, value[key].contains('aaaaa'))", &map, &work), Ok(Some(true)));
        work.spent()
    };
    let first = steps();
    assert!((0..10).all(|_| steps() == first));
}

#[test]
fn a_pattern_from_the_call_is_compiled_once() {
    let work = WorkBudget::full();
    let value = json!({"pattern": r"^\w+$", "texts": vec!["abc"; 1_000]});
    assert_eq!(evaluate("value.texts.all(it, it.matches(value.pattern))", &value, &work), Ok(Some(true)));
    assert!(work.spent() < 3_000_000, "{}", work.spent());
    assert_eq!(evaluate("matches('é', value.pattern)", &value, &work), Ok(Some(false)));
    assert_eq!(evaluate("'a'.matches(value)", &json!("("), &work), Ok(None));
}
