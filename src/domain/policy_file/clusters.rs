//! Checks the policy's `clusters`.

use strum::VariantArray;

use super::field::Field;
use super::file;
use super::yaml::{Mistake, Position};
use crate::domain::kind::Kind;
use crate::domain::policy::accounts::account_id;
use crate::domain::policy::clusters::{Cluster, Reach};
use crate::domain::policy::metrics::Prometheus;
use crate::domain::policy::values;
use crate::domain::region;

const MOST: usize = 100;
const LONGEST_NAME: usize = 63;
/// EKS's own limit.
const LONGEST_EKS_NAME: usize = 100;
const LONGEST_TEXT: usize = 1024;

pub fn resolve(field: &Field<Vec<Field<file::Cluster>>>) -> Result<Vec<Cluster>, Mistake> {
    let mut all: Vec<Cluster> = Vec::new();
    for (given, place) in field.items()? {
        let cluster = cluster(given, place)?;
        if let Some(earlier) = all.iter().find(|it| it.name == cluster.name || it.reach == cluster.reach) {
            let message =
                format!("this repeats the cluster `{}`: list each cluster once, with a name of its own", earlier.name);
            return Err(place.mistake(message));
        }
        if all.len() == MOST {
            return Err(place.mistake(format!("this list takes {MOST} clusters: split the policy")));
        }
        all.push(cluster);
    }
    Ok(all)
}

fn cluster(given: &file::Cluster, place: Position) -> Result<Cluster, Mistake> {
    let name = given.name.read(name)?.ok_or_else(|| place.mistake("this cluster has no `name`: add `name: ml`"))?;
    let region = given.region.read(region::parse)?;
    let eks = given.eks.read(|text| eks(text.trim(), region.as_deref()))?;
    let (path, context) = (given.kubeconfig.read(text)?, given.context.read(text)?);
    let pointless =
        |field: &Field<String>, message: &str| field.place().map_or(Ok(()), |place| Err(place.mistake(message)));
    let reach = match (eks, path) {
        (Some(eks), None) => pointless(&given.context, "`context` is for a `kubeconfig`: remove it").map(|()| eks)?,
        (None, Some(path)) => {
            pointless(
                &given.region,
                "`region` is for `eks`, and this cluster's nodes are priced by their labels: remove it",
            )?;
            Reach::Kubeconfig { path, context }
        }
        _ => return Err(place.mistake("a cluster needs either `eks` or `kubeconfig`: give one of the two")),
    };
    let source = given.prometheus.read(|text| match (Prometheus::parse(text)?, &reach) {
        (Prometheus::CloudWatch, Reach::Kubeconfig { .. }) => {
            Err("`cloudwatch` needs the cluster's account and region: name it with `eks`, or give a server's address"
                .to_owned())
        }
        (source, _) => Ok(source),
    })?;
    let with_token = given.prometheus_token.read(|text| {
        let source = source.clone().ok_or("this does nothing by itself: add `prometheus`, or remove it")?;
        source.with_token(values::secret(text, "a token")?)
    })?;
    Ok(Cluster { name, reach, prometheus: with_token.or(source) })
}

fn name(text: &str) -> Result<String, String> {
    let name = text.trim().to_lowercase();
    let is_plain = name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-') && !name.starts_with('-');
    if !is_plain || !(1..=LONGEST_NAME).contains(&name.len()) {
        Err(format!("a cluster's name begins its workloads' ids: use up to {LONGEST_NAME} letters, digits and hyphens"))
    } else if Kind::VARIANTS.iter().any(|kind| kind.to_string() == name) {
        Err(format!("commands would take `{name}/` for a kind of resource: choose another name"))
    } else {
        Ok(name)
    }
}

fn eks(text: &str, given_region: Option<&str>) -> Result<Reach, String> {
    const FORMS: &str = "give the cluster's name in EKS, or arn:aws:eks:REGION:ACCOUNT:cluster/NAME";
    let (name, region, account) = match *Vec::from_iter(text.split(':')) {
        [name] => {
            (Some(name), given_region.ok_or("this needs its `region` beside it, or give the cluster's ARN")?, None)
        }
        ["arn", _, "eks", region, ..] if given_region.is_some_and(|given| given != region) => {
            return Err(format!("this is in {region}, and `region` says otherwise: remove `region`"));
        }
        ["arn", _, "eks", region, account, path] => (path.strip_prefix("cluster/"), region, Some(account_id(account)?)),
        _ => (None, "", None),
    };
    let is_name = |name: &&str| {
        (1..=LONGEST_EKS_NAME).contains(&name.len())
            && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
    };
    let name = name.filter(is_name).ok_or_else(|| format!("this names no cluster: {FORMS}"))?;
    Ok(Reach::Eks { name: name.to_owned(), region: region::parse(region)?, account })
}

/// No error repeats it, since a whole kubeconfig can be pasted here.
fn text(given: &str) -> Result<String, String> {
    let is_one_line = (1..=LONGEST_TEXT).contains(&given.trim().len()) && !given.trim().contains(char::is_control);
    is_one_line
        .then(|| given.trim().to_owned())
        .ok_or_else(|| format!("give one line of up to {LONGEST_TEXT} characters"))
}
