//! A proportion of replies or conversations, with its confidence interval.

/// The normal quantile for 95%.
const Z: f64 = 1.959_963_984_540_054;

#[derive(Clone, Copy, Default)]
pub(super) struct Proportion {
    pub(super) count: u64,
    pub(super) total: u64,
    /// The sum, over conversations, of the squared number of observations in each.
    squares: u64,
}

impl Proportion {
    /// Adds the observations of one conversation.
    pub(super) fn add(&mut self, observations: impl IntoIterator<Item = bool>) {
        let (count, of) =
            observations.into_iter().fold((0, 0), |(count, of), it| (count + u64::from(it), of + 1));
        (self.count, self.total, self.squares) =
            (self.count + count, self.total + of, self.squares + of * of);
    }

    pub(super) fn percent(&self) -> f64 {
        let rounded = percent(self.count as f64 / self.total as f64);
        // One failure in thousands must not be rounded to 100%.
        if self.count == 0 || self.count == self.total { rounded } else { rounded.clamp(0.1, 99.9) }
    }

    /// Wilson's 95% interval, in percent. Replies in one conversation are not independent, so the sample
    /// size assumes that they always agree. With conversations of equal length, it is their number.
    pub(super) fn interval(&self) -> [f64; 2] {
        let (p, n) =
            (self.count as f64 / self.total as f64, (self.total as f64).powi(2) / self.squares as f64);
        let centre = p + Z * Z / (2.0 * n);
        let half_width = Z * (p * (1.0 - p) / n + Z * Z / (4.0 * n * n)).sqrt();
        [centre - half_width, centre + half_width].map(|end| percent(end.abs() / (1.0 + Z * Z / n)))
    }
}

fn percent(proportion: f64) -> f64 {
    (proportion * 1000.0).round() / 10.0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proportion(count: usize, conversations: usize, replies: usize) -> Proportion {
        let mut proportion = Proportion::default();
        (0..conversations).for_each(|it| proportion.add(vec![it < count; replies]));
        proportion
    }

    #[test]
    fn the_interval_is_wilsons_over_conversations() {
        for replies in [1, 3] {
            assert_eq!(proportion(24, 25, replies).interval(), [80.5, 99.3]);
            assert_eq!(proportion(0, 10, replies).interval(), [0.0, 27.8]);
            assert_eq!(proportion(10, 10, replies).interval(), [72.2, 100.0]);
        }
    }

    #[test]
    fn only_all_and_none_round_to_the_ends() {
        assert_eq!(
            [0, 1, 4999, 5000].map(|count| proportion(count, 5000, 1).percent()),
            [0.0, 0.1, 99.9, 100.0]
        );
    }
}
