//! What the two shipped roles must allow, and asking a cluster whether the caller has it.

use serde::Deserialize;
use serde_json::json;

use super::{APPLICATIONS, BUDGETS, Client, NAMESPACES, NODE_POOLS, NODES};
use crate::domain::access::Access;
use crate::domain::fetched::Fault;
use crate::domain::kinds::workload::switch::Field;
use crate::domain::kinds::workload::types::{KNOWN, POD};
use crate::engine::each;

const QUESTIONS_AT_ONCE: usize = 8;

struct Right {
    access: Access,
    verb: &'static str,
    group: &'static str,
    plural: &'static str,
    part: &'static str,
}

#[derive(Deserialize)]
struct Review {
    status: Decision,
}

#[derive(Deserialize)]
struct Decision {
    allowed: bool,
}

impl Client<'_> {
    /// What the caller may not do, such as `patch deployments/scale`, each with the access that needs it.
    pub async fn lacking_rights(&self) -> Result<Vec<(Access, String)>, Fault> {
        let ask = async |Right { access, verb, group, plural, part }| {
            let attributes = json!({ "verb": verb, "group": group, "resource": plural, "subresource": part });
            let review = json!({ "apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": { "resourceAttributes": attributes } });
            let Review { status } =
                self.post("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &review).await?;
            Ok((!status.allowed).then(|| (access, format!("{verb} {plural}/{part}").trim_end_matches('/').to_owned())))
        };
        let mut rights = rights().into_iter();
        // A cluster that is down is asked only once.
        let mut answers = each(rights.next(), 1, ask).await;
        if answers.iter().all(Result::is_ok) {
            answers.extend(each(rights, QUESTIONS_AT_ONCE, ask).await);
        }
        answers.into_iter().filter_map(Result::transpose).collect()
    }
}

fn rights() -> Vec<Right> {
    let right = |access, verb, group, plural, part| Right { access, verb, group, plural, part };
    let others = [NODES, NAMESPACES, APPLICATIONS, NODE_POOLS, BUDGETS].map(|(group, _, plural)| (group, plural));
    let listed = KNOWN.iter().map(|known| (known.group, known.plural)).chain(others);
    let mut all = Vec::from_iter(listed.map(|(group, plural)| right(Access::Read, "list", group, plural, "")));
    all.push(right(Access::Act, "patch", POD.group, POD.plural, ""));
    for known in KNOWN.iter().filter(|known| known.switch.is_some()) {
        all.extend(["get", "patch"].map(|verb| right(Access::Act, verb, known.group, known.plural, "")));
        all.extend(
            (known.switch == Some(Field::Replicas))
                .then(|| right(Access::Act, "patch", known.group, known.plural, "scale")),
        );
    }
    all
}
