//! The controllers that would switch a workload on again, and what to change in each.

use std::collections::BTreeMap;

use super::data::Reverter;
use super::objects::Object;
use super::switch::Switch;
use crate::domain::finding::{Hold, HoldCode};
use crate::domain::time::Time;

pub const ARGO_TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";

/// `applications` says whether each of Argo CD's heals itself.
pub fn reverter(object: &Object, applications: &BTreeMap<String, bool>) -> Option<Reverter> {
    let tag = |key| object.tags.exact(key).map(str::to_owned);
    let flux =
        |key, opt_out| tag(key).filter(|_| tag(opt_out).is_none_or(|value| !value.eq_ignore_ascii_case("disabled")));
    argo_cd(object, applications)
        .or_else(|| {
            flux("kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/reconcile")
                .map(Reverter::FluxKustomization)
        })
        .or_else(|| {
            flux("helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/driftDetection").map(Reverter::FluxHelmRelease)
        })
        .or_else(|| tag("kueue.x-k8s.io/queue-name").map(Reverter::Kueue))
}

/// An application that cannot be seen is in another cluster, and may well heal itself.
fn argo_cd(object: &Object, applications: &BTreeMap<String, bool>) -> Option<Reverter> {
    let by_id = object.tags.exact(ARGO_TRACKING_ID).and_then(|id| id.split(':').next());
    // Helm writes this label too.
    let by_instance = object.tags.exact("app.kubernetes.io/instance");
    let name = by_id.or(object.tags.exact("argocd.argoproj.io/instance"));
    // One outside Argo CD's own namespace has that namespace in front.
    let bare = name.or(by_instance).and_then(|name| name.rsplit(['_', '/']).next());
    let heals =
        bare.and_then(|name| applications.get(name)).copied().unwrap_or(name.is_some() || object.is_applied_by_argo);
    heals.then(|| Reverter::ArgoCd(bare.map(str::to_owned)))
}

impl Reverter {
    pub fn hold(&self, Switch { address, setting, .. }: &Switch, now: Time) -> Hold {
        let (tool, part) = match self {
            Self::ArgoCd(None) => ("Argo CD", "its application".to_owned()),
            Self::ArgoCd(Some(name)) => ("Argo CD", format!("the application {name}")),
            Self::FluxKustomization(name) => ("Flux", format!("the Kustomization {name}")),
            Self::FluxHelmRelease(name) => ("Flux", format!("the HelmRelease {name}")),
            Self::Kueue(name) => ("Kueue", format!("the queue {name}")),
        };
        let lever = match self {
            Self::Kueue(_) => "set spec.active: false on its Workload, which kubectl get workloads lists".to_owned(),
            _ => format!(
                "commit {} to the {} {} in the source of {part}",
                setting.switched_off(now).in_words(),
                address.of_type.kind,
                address.name
            ),
        };
        Hold::new(HoldCode::Managed, format!("{tool} would undo a suspension, through {part}"), lever).set_in(tool)
    }
}
