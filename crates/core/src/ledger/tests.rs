//! A ledger against a plain list of every charge.

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

const WINDOWS: [i64; 2] = [1_000, 60_000];

fn time(millisecond: i64) -> Timestamp {
    Timestamp::from_millisecond(millisecond).unwrap()
}

fn charge(at: i64, amount: i64) -> LedgerCharge {
    let (ledger, windows) = (Digest::default(), WINDOWS.to_vec());
    LedgerCharge { ledger, at: time(at), amount: amount.into(), windows, forever: true }
}

/// Each step waits, charges, and may refund the charge that was made so many steps before.
fn run(steps: &[(i64, i64, Option<usize>)], check: impl Fn(Decimal, &dyn Fn(i64) -> Decimal, i64)) -> Ledger {
    let (mut ledger, mut all, mut now) = (Ledger::default(), Vec::<LedgerCharge>::new(), 0);
    for &(pause, amount, refund) in steps {
        now += pause;
        all.push(charge(now, amount));
        ledger.apply(LedgerChange::Charge(&charge(now, amount)));
        if let Some(place) = refund.and_then(|back| all.len().checked_sub(back + 1)) {
            ledger.apply(LedgerChange::Refund(&all.remove(place)));
        }
        let sum =
            |window| all.iter().filter(|it| it.at.as_millisecond() > now - window).map(|it| it.amount).sum();
        assert_eq!(ledger.total(None, time(now)), sum(i64::MAX / 2));
        WINDOWS.into_iter().for_each(|window| check(ledger.total(Some(window), time(now)), &sum, window));
    }
    ledger
}

fn steps(
    pauses: std::ops::Range<i64>,
    count: usize,
) -> impl Strategy<Value = Vec<(i64, i64, Option<usize>)>> {
    vec((pauses, 1..100_i64, proptest::option::weighted(0.1, 0..5_usize)), count)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, ..crate::testing::seeded() })]

    #[test]
    fn a_ledger_with_few_charges_is_exact(steps in steps(0..30_000, 200)) {
        run(&steps, |total, sum, window| assert_eq!(total, sum(window)));
    }

    #[test]
    fn a_busy_ledger_stays_small_and_frees_nothing_early(steps in steps(0..150, 1_500)) {
        let slack = 2 * WINDOWS[1] / SLOTS_PER_WINDOW;
        let ledger = run(&steps, |total, sum, window| assert!((sum(window)..=sum(window + slack)).contains(&total)));
        prop_assert!(ledger.charges.len() <= MAX_EXACT_CHARGES * WINDOWS.len());
    }
}

#[test]
fn only_a_ledger_that_no_limit_needs_is_dropped() {
    let mut ledgers = Ledgers::default();
    let passing = LedgerCharge { ledger: Digest::of("passing"), forever: false, ..charge(0, 5) };
    [&passing, &charge(0, 7)].into_iter().for_each(|it| ledgers.change(LedgerChange::Charge(it), time(0)));
    ledgers.drop_expired(time(59_999));
    assert_eq!(ledgers.total(passing.ledger, Some(60_000), time(59_999)), 5.into());
    ledgers.drop_expired(time(60_000));
    assert_eq!((ledgers.len(), ledgers.total(Digest::default(), None, time(60_000))), (1, 7.into()));
}

#[test]
fn a_total_with_no_window_includes_what_was_charged_while_its_limit_had_one() {
    let mut ledger = Ledger::default();
    let [kept, refunded] = [20, 300].map(|amount| LedgerCharge { forever: false, ..charge(1, amount) });
    [&charge(0, 1), &kept, &refunded].into_iter().for_each(|it| ledger.apply(LedgerChange::Charge(it)));
    ledger.apply(LedgerChange::Refund(&refunded));
    assert_eq!(ledger.total(None, time(2)), 21.into());
}
