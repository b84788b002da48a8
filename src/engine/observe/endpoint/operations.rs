//! What the operations on an endpoint need to see.

use super::missing_models;
use crate::domain::fetched::Fault;
use crate::domain::kinds::OperationSpec;
use crate::domain::kinds::endpoint::operation::{RestoreScaling, ScaleToZero, Seen};
use crate::domain::kinds::endpoint::scaling::is_owed;
use crate::domain::kinds::endpoint::zero::Unit;
use crate::domain::kinds::operation::Operation;
use crate::engine::observe::ports::Observe;

pub async fn see(cloud: &dyn Observe, Operation { progress, spec, .. }: &Operation) -> Result<Seen, Fault> {
    let name = &progress.target.id;
    let mut seen = Seen { endpoint: cloud.endpoint(name).await?, ..Seen::default() };
    let (configs, wanted) = match (spec, &seen.endpoint) {
        (OperationSpec::ChangeEndpoint(change), _) => (vec![change.to.config_name.clone()], &change.to),
        (OperationSpec::RestoreEndpoint(restore), Some(live)) => {
            seen.tags = cloud.sagemaker_tags(&live.arn).await?;
            (Vec::new(), &restore.blueprint)
        }
        (OperationSpec::RestoreEndpoint(restore), None) => {
            seen.missing_models = missing_models(cloud, restore.blueprint.models()).await?;
            (restore.config_names().into(), &restore.blueprint)
        }
        (
            OperationSpec::ScaleToZero(ScaleToZero { before, .. })
            | OperationSpec::RestoreScaling(RestoreScaling { before }),
            live,
        ) => {
            if live.is_some() {
                let components = Vec::from_iter(before.units.iter().filter_map(|unit| unit.component.clone()));
                seen.copies = cloud.copies(&components).await?;
                seen.scaling = Some(cloud.scaling(&before.ids()).await?);
                seen.alarm_actions =
                    cloud.alarm_actions(&Vec::from_iter(before.units.iter().map(Unit::alarm_name))).await?;
            }
            return Ok(seen);
        }
        _ => return Ok(seen),
    };
    for name in configs {
        seen.configs.extend(cloud.endpoint_config(&name).await?.map(|config| (name, config)));
    }
    if let Some(live) = seen.endpoint.as_ref().filter(|_| is_owed(&wanted.scaling, &progress.journal)) {
        seen.scaling = Some(cloud.scaling(&live.scaling_ids(name)).await?);
    }
    Ok(seen)
}
