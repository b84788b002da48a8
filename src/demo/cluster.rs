//! A Kubernetes cluster.

use super::Team;
use super::curves::{during, serving, training};
use crate::domain::kinds::workload::data::Cluster;
use crate::domain::kinds::workload::objects::{Listing, Object};
use crate::domain::tags::Tags;
use crate::domain::time::Span;

pub fn ml(history: Span) -> Cluster {
    let mut listing = Listing::default();
    let karpenters = Tags::from_iter([("karpenter.sh/nodepool", "gpus"), ("team", "serving")]);
    for (name, instance_type, gpus) in [("gpu-a", "g5.12xlarge", 4), ("gpu-b", "g6e.xlarge", 1)] {
        listing.add_node(name, instance_type, gpus, karpenters.clone());
    }
    listing.add_node(
        "gpu-c",
        "g5.xlarge",
        1,
        karpenters.joined(&Tags::from_iter([("karpenter.sh/do-not-disrupt", "true")])),
    );

    let by_argo = Tags::from_iter([("argocd.argoproj.io/tracking-id", "ranking:apps/Deployment:search/reranker-v1")]);
    listing.add_workload(
        Object::sample("Deployment", "search", "reranker", Team::Serving.tags("ranking", "inference")),
        "gpu-a",
        3,
    );
    listing.add_workload(
        Object::sample(
            "Deployment",
            "search",
            "reranker-v1",
            Team::Serving.tags("ranking", "inference").joined(&by_argo),
        ),
        "gpu-a",
        1,
    );
    let notebook = Object::sample("Notebook", "research", "tokenizer", Team::Research.tags("assistant", "notebook"));
    listing.add_workload(notebook, "gpu-b", 1).empty_dirs = vec!["scratch".to_owned()];

    listing.assemble("ml").using(history, |pod, ago| match pod {
        "reranker-0" => serving(31, 70.0, ago),
        "tokenizer-0" if during(&[(220, 214), (122, 116)], ago) => training(32, 60.0, ago),
        _ => 0.0,
    })
}
