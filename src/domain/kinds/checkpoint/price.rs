//! What objects cost and draw. List prices are AWS's for us-east-1, in USD a month; elsewhere they are an estimate.

use crate::domain::energy::{Draw, HDD_WATTS_A_TB};
use crate::domain::prices::{Price, Product, Tariff};

const GIB: f64 = 1_073_741_824.0;

impl Tariff<'_> {
    pub fn objects(self, storage_class: &str, bytes: u64) -> Option<Price> {
        let live = self.listed(&Product::StandardObjects).filter(|_| storage_class == "STANDARD");
        let a_gib = match storage_class {
            "STANDARD" | "INTELLIGENT_TIERING" => 0.023,
            "REDUCED_REDUNDANCY" => 0.024,
            "STANDARD_IA" => 0.0125,
            "ONEZONE_IA" => 0.01,
            "GLACIER_IR" => 0.004,
            "GLACIER" => 0.0036,
            "DEEP_ARCHIVE" => 0.00099,
            _ => return None,
        };
        Some(self.discounted(live.unwrap_or(a_gib) * bytes as f64 / GIB, self.storage_source(live), 4))
    }
}

impl Draw {
    /// Bytes by storage class.
    pub fn of_objects<'a>(stored: impl IntoIterator<Item = &'a (String, u64)>) -> Self {
        let copies = |class: &str| if class.contains("ONEZONE") { 2.0 } else { 6.0 };
        let terabytes: f64 = stored.into_iter().map(|(class, bytes)| *bytes as f64 / 1e12 * copies(class)).sum();
        Self::of_disks(terabytes * HDD_WATTS_A_TB)
    }
}
