//! A series' values in memory. A sweep holds several series for every GPU, and a backtest holds weeks of each, so they
//! take only the bits they need.

use std::ops::Range;

/// Up to this many readings take about as little room as the compact form's own fields.
const LONGEST_PLAIN: usize = 8;

/// One for each period, and `None` where nothing was published.
#[derive(Clone, Debug)]
pub enum Values {
    Plain(Vec<Option<f64>>),
    Compact(Box<Compact>),
}

/// Each reading times `scale`, plus one, in `bits` bits. Zero is no reading.
#[derive(Clone, Debug)]
pub struct Compact {
    len: usize,
    bits: usize,
    scale: f64,
    /// With one to spare, so that any value lies within a pair.
    words: Vec<u64>,
}

impl Values {
    /// Compacts a series if that keeps every reading exactly, as it does those with a few decimal places.
    pub fn compact(&mut self) {
        let Self::Plain(values) = self else { return };
        let scales = [1.0, 100.0, 10_000.0].into_iter().filter(|_| values.len() > LONGEST_PLAIN);
        match scales.filter_map(|scale| Compact::of(values, scale)).next() {
            Some(compact) => *self = Self::Compact(Box::new(compact)),
            None => values.shrink_to_fit(),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Plain(values) => values.len(),
            Self::Compact(compact) => compact.len,
        }
    }

    /// `None` past the end, too.
    #[inline]
    pub fn get(&self, index: usize) -> Option<f64> {
        match self {
            Self::Plain(values) => *values.get(index)?,
            Self::Compact(compact) => compact.get(index),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Option<f64>> {
        self.range(0..self.len())
    }

    pub fn range(&self, indices: Range<usize>) -> impl Iterator<Item = Option<f64>> {
        indices.map(|index| self.get(index))
    }

    pub fn to_mut(&mut self) -> &mut Vec<Option<f64>> {
        match self {
            Self::Plain(values) => values,
            Self::Compact(_) => {
                *self = self.iter().collect();
                self.to_mut()
            }
        }
    }
}

impl Compact {
    fn of(values: &[Option<f64>], scale: f64) -> Option<Self> {
        let (mut codes, mut last) = (Vec::with_capacity(values.len()), (None, 0));
        for value in values {
            // Most readings repeat the one before.
            if value.map(f64::to_bits) != last.0 {
                let units = value.map_or(-1, |value| (value * scale + 0.5) as i64);
                let is_exact =
                    |value: f64| (0..1 << 50).contains(&units) && (units as f64 / scale).to_bits() == value.to_bits();
                last = (value.map(f64::to_bits), value.is_none_or(is_exact).then(|| (units + 1) as u64)?);
            }
            codes.push(last.1);
        }
        let bits = codes.iter().fold(1, |all, code| all | code).ilog2() as usize + 1;
        let (mut words, mut buffer, mut held) = (Vec::with_capacity(codes.len() * bits / 64 + 2), 0_u128, 0);
        for code in codes {
            (buffer, held) = (buffer | u128::from(code) << (held % 64), held + bits);
            if held >= 64 {
                words.push(buffer as u64);
                (buffer, held) = (buffer >> 64, held - 64);
            }
        }
        words.extend([buffer as u64, 0]);
        Some(Self { len: values.len(), bits, scale, words })
    }

    #[inline]
    fn get(&self, index: usize) -> Option<f64> {
        let at = (index < self.len).then(|| index * self.bits)?;
        let pair = u128::from(self.words[at / 64]) | u128::from(self.words[at / 64 + 1]) << 64;
        let code = (pair >> (at % 64)) as i64 & ((1 << self.bits) - 1);
        (code > 0).then(|| (code - 1) as f64 / self.scale)
    }
}

impl FromIterator<Option<f64>> for Values {
    fn from_iter<I: IntoIterator<Item = Option<f64>>>(values: I) -> Self {
        Self::Plain(Vec::from_iter(values))
    }
}

impl PartialEq for Values {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

#[cfg(test)]
mod tests {
    use super::Values;

    #[test]
    fn compacting_keeps_every_reading_exactly() {
        let mut rng = fastrand::Rng::with_seed(1);
        for case in 0..300 {
            let (most, scale) = (1_u64 << (case % 36), [1.0, 10.0, 1000.0][case % 3]);
            let mut plain: Vec<_> =
                (0..9 + 3 * case).map(|_| rng.bool().then(|| rng.u64(..most) as f64 / scale)).collect();
            let odd = [1.0 / 3.0, -1.0, -0.0, f64::MAX].get(case % 11).copied();
            plain.extend(odd.map(Some));
            let mut values = Values::Plain(plain.clone());
            values.compact();
            assert_eq!(matches!(values, Values::Compact(_)), odd.is_none(), "case {case}");
            assert_eq!(values.get(plain.len()), None);
            assert_eq!(Vec::from_iter(values.iter()), plain);
            assert_eq!(*values.to_mut(), plain);
        }
    }
}
