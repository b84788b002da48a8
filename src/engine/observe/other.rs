//! Lists the other places where GPUs bill.

use async_trait::async_trait;
use strum::VariantArray;

use super::ports::Observe;
pub use super::ports::Spend as Port;
use super::{Lookback, ObserveRequest, Observer, Tagged};
use crate::domain::fetched::{Fault, FaultKind, Fetched};
use crate::domain::kinds::Seen;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::operation::Operation;
use crate::domain::kinds::other::data::SpendKind;
use crate::domain::prices::Product;
use crate::domain::scope::Scope;
use crate::engine::each;

pub struct KindObserver;

#[async_trait(?Send)]
impl Observer for KindObserver {
    async fn observe(&self, cloud: &dyn Observe, request: ObserveRequest<'_>, estate: &mut Estate) {
        let mut all = Vec::new();
        let list = async |place: &SpendKind| (*place, cloud.other_spend(*place).await);
        let listings = each(SpendKind::VARIANTS, SpendKind::VARIANTS.len(), list).await;
        // A denial of only some of them is of a service, and not of the region.
        let is_denied = listings.iter().all(|(_, listing)| {
            listing.as_ref().is_err_and(|fault| request.scope_set.excuses(&request.scope.region, fault))
        });
        estate.is_denied |= is_denied;
        for (place, listing) in listings.into_iter().filter(|_| !is_denied) {
            let which = if listing.is_ok() { "A" } else { "Any" };
            for found in listing.unwrap_or_else(|fault| vec![Err(fault)]) {
                match found {
                    Ok(spend) => all.push(spend),
                    Err(fault) if is_error(&fault) => estate.note_fault(None, &fault),
                    Err(fault) => {
                        estate.notes.push(format!("{which} {place} in {} is left out: {fault}.", estate.scope.region))
                    }
                }
            }
        }
        let types = all.iter().flat_map(|spend| &spend.fleet).map(|(name, _)| Product::Compute(name.clone()));
        request.quote(types).await.add_to(estate);
        estate.other = Fetched::Known(all);
    }

    async fn read_history(&self, _: &dyn Observe, _: ObserveRequest<'_>, _: Lookback, _: &mut Estate) {}

    async fn exists(&self, _: &dyn Observe, _: &Scope, _: &str) -> Result<bool, Fault> {
        Ok(false)
    }

    async fn tags(&self, _: &dyn Observe, _: &str) -> Result<Option<Tagged>, Fault> {
        Ok(None)
    }

    async fn see(&self, _: &dyn Observe, _: &Operation, _: &mut Seen) -> Result<(), Fault> {
        Ok(())
    }

    async fn look_again(&self, _: &dyn Observe, _: Vec<String>, _: &mut Estate) -> Result<(), Fault> {
        Ok(())
    }
}

/// Nothing is decided from these listings, and not every region or role has them. So a refusal is only a note, and so
/// is a service that is not there, which gives no code.
fn is_error(fault: &Fault) -> bool {
    fault.kind == FaultKind::OutOfTime || (fault.kind != FaultKind::Refused && !fault.code.is_empty())
}
