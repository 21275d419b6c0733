//! Times the decision alone, beside `serde_json` merely parsing the same 300-byte call.
//!
//! Run with `cargo bench --bench decision`.

use std::hint::black_box;
use std::time::Instant;

const CALL: &str = include_str!("refund.json");
const TASK: &str = r#"{"kind": "support", "params": {"order": "A-100245"}, "facts": {"order_total": 120}}"#;
const ROUNDS: usize = 41;
const CALLS: u32 = 10_000;

fn main() -> Result<(), taskgate::Error> {
    let policy = taskgate::Policy::load(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/refund.yaml"))?;
    let task = policy.open(TASK)?;
    let allowed = policy.parse(CALL.as_bytes());
    let refused = policy.parse(CALL.replace("42.5", "420.5").as_bytes());
    assert!(task.check(&allowed).is_ok());
    assert_eq!(task.check(&refused).err().map(|refusal| refusal.reason()), Some("contradicted"));

    let bytes = || black_box(CALL.as_bytes());
    let cases: [(&str, &dyn Fn() -> bool); 4] = [
        ("serde_json parses the call (peer)", &|| {
            serde_json::from_slice::<serde_json::Value>(bytes()).is_ok()
        }),
        ("decision, allowed", &|| task.check(black_box(&allowed)).is_ok()),
        ("decision, refused", &|| task.check(black_box(&refused)).is_ok()),
        ("strict parse and decision", &|| task.check(&policy.parse(bytes())).is_ok()),
    ];
    // The cases take turns, so a slow spell of the machine falls on all of them.
    let mut times = cases.map(|_| Vec::with_capacity(ROUNDS));
    for _ in 0..ROUNDS {
        for ((_, case), times) in cases.iter().zip(&mut times) {
            let start = Instant::now();
            for _ in 0..CALLS {
                black_box(case());
            }
            times.push(start.elapsed().as_secs_f64() * 1e6 / f64::from(CALLS));
        }
    }
    let medians = times.map(|mut times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
    println!("{:<36}{:>10}{:>12}", format!("median of {ROUNDS} rounds"), "µs", "over peer");
    for ((name, _), median) in cases.iter().zip(medians) {
        println!("{name:<36}{median:>10.2}{:>12.2}", median / medians[0]);
    }
    Ok(())
}
