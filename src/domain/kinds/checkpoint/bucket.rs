//! What a bucket's settings mean for a deletion, and the uploads that were never finished in it.

use serde_json::json;

use super::data::{Bucket, Tree};
use crate::domain::energy::Draw;
use crate::domain::finding::{Advice, AdviceCode, Hold, HoldCode, Loss};
use crate::domain::format::{bytes, count};
use crate::domain::kind::Kind;
use crate::domain::kinds::judge::{Assessment, Bill, Facts, Judged, Subject};
use crate::domain::policy::Rule;
use crate::domain::s3::S3Address;
use crate::domain::target::Target;

/// With versions, a deletion can be undone and frees nothing yet. Without them it frees at once, and is final.
pub fn add_versioning(bucket: &Bucket, address: &S3Address, rule: &Rule, assessment: &mut Assessment) {
    match bucket.keeps_versions.get() {
        Err(why) => assessment.guards.push(Hold::unreadable("its bucket's versioning", why)),
        Ok(false) if rule.allow_irreversible => assessment.loses.push(Loss::DataForGood),
        Ok(false) => {
            let lever = "turn on versioning, or set allow_irreversible: true in the rule";
            let detail = "its bucket keeps no versions, so a deletion could not be undone";
            assessment.guards.push(Hold::new(HoldCode::Irreversible, detail, lever));
        }
        Ok(true) => {
            let prefixes = bucket.expires_versions_under.known();
            let expires = prefixes.map(|all| all.iter().any(|prefix| address.key.starts_with(prefix)));
            if expires == Some(true) {
                let text = "Nothing is saved until the bucket's lifecycle rule expires the old versions.";
                return assessment.advice.push(Advice::new(AdviceCode::SavingDeferred, text));
            }
            let prefix = rule.under.iter().find(|prefix| prefix.holds(address)).map_or("", |prefix| &prefix.key);
            let lifecycle = json!({
                "Status": "Enabled",
                "Filter": { "Prefix": prefix },
                "NoncurrentVersionExpiration": { "NoncurrentDays": 30 },
            });
            let text = format!("Nothing is saved until old versions expire. Add the lifecycle rule {lifecycle}");
            let monthly_saving_usd = std::mem::replace(&mut assessment.monthly_saving_usd, expires.map(|_| 0.0));
            assessment.advice.push(Advice { monthly_saving_usd, ..Advice::new(AdviceCode::ExpireOldVersions, text) });
        }
    }
}

/// A finding for the prefix itself, if uploads were abandoned under it.
pub fn uploads<'a>(facts: Facts<'a>, tree: &'a Tree) -> Vec<Judged<'a>> {
    let Some(uploads) = tree.uploads.known().filter(|uploads| uploads.count > 0) else { return Vec::new() };
    let bill = Bill {
        price: uploads.bytes.and_then(|size| facts.tariff().objects("STANDARD", size)),
        draw: uploads.bytes.map(|size| Draw::of_objects(&[("STANDARD".to_owned(), size)])),
        ..Bill::default()
    };
    let subject = Subject {
        target: Target::new(Kind::Checkpoint, tree.root.to_string()),
        name: None,
        resource_type: Some("incomplete uploads".to_owned()),
        tags: tree.bucket.tags.get(),
        since: None,
        in_service: false,
        readings: None,
        bill,
    };
    let size = uploads.bytes.map(|size| format!(" of {}", bytes(size as f64))).unwrap_or_default();
    let age = uploads.oldest.map(|oldest| format!(", the oldest begun {} ago", (facts.now - oldest).roughly()));
    let reason =
        format!("it holds {}{size}{}", count(uploads.count, "incomplete multipart upload"), age.unwrap_or_default());
    let evidence = json!({ "uploads": uploads.count, "bytes": uploads.bytes, "oldest_at": uploads.oldest });
    let text = "Their parts bill until they are aborted. Add a lifecycle rule with AbortIncompleteMultipartUpload, \
                DaysAfterInitiation 7.";
    let advice =
        Advice { evidence, monthly_saving_usd: bill.monthly_usd(), ..Advice::new(AdviceCode::IncompleteUploads, text) };
    let assess = |_: &Rule| Assessment {
        advice: vec![advice.clone()],
        ..Assessment::clear(&reason).with_evidence(advice.evidence.clone())
    };
    facts.apply_rules(&subject, |rule| rule.under.contains(&tree.root), assess)
}
