//! Listing notebooks, Studio apps, HyperPod clusters and capacity reservations that have accelerators.

use async_trait::async_trait;
use aws_config::retry::RetryConfig;
use aws_sdk_sagemaker::types::{AppStatus, NotebookInstanceStatus};

use super::sagemaker::unless_missing;
use super::{Regional, ec2};
use crate::adapters::aws::sdk::{time, unsigned};
use crate::domain::access::{Access, Grant, Need};
use crate::domain::catalog::is_accelerated;
use crate::domain::fetched::Fault;
use crate::domain::kind::Kind;
use crate::domain::kinds::other::data::{OtherSpend, SpendKind};
use crate::domain::prices::SpotPrices;
use crate::domain::tags::Tags;
use crate::domain::time::Time;
use crate::domain::training::TrainingJob;
use crate::engine::observe::ports::{Endpoints, Listed, Spend};

pub const GRANTS: &[Grant] = &[
    Grant::new(
        "ListOtherSpend",
        Access::Read,
        &[
            "ec2:DescribeCapacityReservations",
            "sagemaker:ListApps",
            "sagemaker:ListClusters",
            "sagemaker:ListNotebookInstances",
        ],
    )
    .needed_by(&[Need::Rule(Kind::Other)])
    .optional(),
    Grant::new("ObserveOtherSpend", Access::Read, &["sagemaker:DescribeCluster", "sagemaker:ListTags"])
        .on(&[
            "arn:{partition}:sagemaker:{region}:{account}:cluster/*",
            "arn:{partition}:sagemaker:{region}:{account}:notebook-instance/*",
        ])
        .needed_by(&[Need::Rule(Kind::Other)])
        .optional(),
];

#[async_trait(?Send)]
impl Spend for Regional {
    async fn other_spend(&self, place: SpendKind) -> Result<Listed<OtherSpend>, Fault> {
        let found = match place {
            SpendKind::NotebookInstance => self.running_notebooks().await,
            SpendKind::StudioApp => self.apps().await,
            SpendKind::HyperpodCluster => return self.clusters().await,
            SpendKind::CapacityReservation => self.reservations().await,
        };
        Ok(found?.into_iter().map(Ok).collect())
    }

    async fn training_jobs(&self, since: Time) -> Result<Listed<TrainingJob>, Fault> {
        self.read_training_jobs(since).await
    }

    async fn spot_prices(&self, types: &[String], at: Time) -> Result<SpotPrices, Fault> {
        self.read_spot_prices(types, at).await
    }
}

impl Regional {
    async fn running_notebooks(&self) -> Result<Vec<OtherSpend>, Fault> {
        let mut found = Vec::new();
        for notebook in self.list_notebooks(Some(NotebookInstanceStatus::InService)).await? {
            let fleet = accelerated([(notebook.instance_type().map(|name| name.as_str()), Some(1))]);
            if let (Some(name), false) = (notebook.notebook_instance_name(), fleet.is_empty()) {
                let tags = self.tags_if_readable(notebook.notebook_instance_arn()).await;
                let since = notebook.creation_time().map(time);
                found.push(OtherSpend { place: SpendKind::NotebookInstance, id: name.to_owned(), since, fleet, tags });
            }
        }
        Ok(found)
    }

    async fn apps(&self) -> Result<Vec<OtherSpend>, Fault> {
        let call = |token| self.sagemaker().list_apps().max_results(100).set_next_token(token).send();
        let apps = self.paced_pages("ListApps", call, |page| (page.apps, page.next_token)).await?;
        let running = apps.iter().filter(|app| app.status() == Some(&AppStatus::InService)).map(|app| {
            let instance_type = app.resource_spec().and_then(|spec| spec.instance_type());
            let fleet = accelerated([(instance_type.map(|name| name.as_str()), Some(1))]);
            let path = [
                app.domain_id(),
                app.space_name().or(app.user_profile_name()),
                app.app_type().map(|kind| kind.as_str()),
                app.app_name(),
            ];
            let tags = [Some("owner").zip(app.user_profile_name()), Some("Name").zip(app.app_name())];
            OtherSpend {
                place: SpendKind::StudioApp,
                id: path.into_iter().flatten().collect::<Vec<_>>().join("/"),
                since: app.creation_time().map(time),
                fleet,
                tags: tags.into_iter().flatten().collect(),
            }
        });
        Ok(running.filter(|app| !app.fleet.is_empty()).collect())
    }

    async fn clusters(&self) -> Result<Listed<OtherSpend>, Fault> {
        let call = |token| self.sagemaker().list_clusters().max_results(100).set_next_token(token).send();
        let mut found = Vec::new();
        for listed in self.paced_pages("ListClusters", call, |page| (page.cluster_summaries, page.next_token)).await? {
            let Some(name) = listed.cluster_name() else { continue };
            let describe = || self.sagemaker().describe_cluster().cluster_name(name).send();
            let cluster = match unless_missing(self.paced("DescribeCluster", describe).await) {
                Ok(Some(cluster)) => cluster,
                Ok(None) => continue,
                Err(fault) => {
                    found.push(Err(Fault { message: format!("for {name}, {fault}"), ..fault }));
                    continue;
                }
            };
            let (groups, restricted) = (cluster.instance_groups().iter(), cluster.restricted_instance_groups().iter());
            // A flexible group names its types one by one instead.
            let flexible =
                groups.clone().filter(|it| it.instance_type().is_none()).flat_map(|it| it.instance_type_details());
            let parts = (groups.map(|it| (it.instance_type(), it.current_count())))
                .chain(restricted.map(|it| (it.instance_type(), it.current_count())))
                .chain(flexible.map(|it| (it.instance_type(), it.current_count())));
            let fleet = accelerated(parts.map(|(name, count)| (name.map(|name| name.as_str()), count)));
            if !fleet.is_empty() {
                let tags = self.tags_if_readable(listed.cluster_arn()).await;
                let (id, since) = (name.to_owned(), listed.creation_time().map(time));
                found.push(Ok(OtherSpend { place: SpendKind::HyperpodCluster, id, since, fleet, tags }));
            }
        }
        Ok(found)
    }

    async fn reservations(&self) -> Result<Vec<OtherSpend>, Fault> {
        let call = |token| {
            let listing = self.ec2().describe_capacity_reservations().filters(ec2::filter("state", &["active"]));
            let once = aws_sdk_ec2::Config::builder().retry_config(RetryConfig::disabled());
            listing.max_results(1000).set_next_token(token).customize().config_override(once).send()
        };
        let reservations = self
            .paced_pages("DescribeCapacityReservations", call, |page| (page.capacity_reservations, page.next_token))
            .await?;
        let unused = reservations.iter().filter_map(|reservation| {
            Some(OtherSpend {
                place: SpendKind::CapacityReservation,
                id: reservation.capacity_reservation_id()?.to_owned(),
                since: reservation.start_date().or(reservation.create_date()).map(time),
                fleet: accelerated([(reservation.instance_type(), reservation.available_instance_count())]),
                tags: ec2::tags(reservation.tags()),
            })
        });
        Ok(unused.filter(|reservation| !reservation.fleet.is_empty()).collect())
    }

    /// Here tags only say whose it is, so it is listed without them rather than not at all.
    async fn tags_if_readable(&self, arn: Option<&str>) -> Tags {
        match arn {
            Some(arn) => self.sagemaker_tags(arn).await.unwrap_or_default(),
            None => Tags::default(),
        }
    }
}

fn accelerated<'a>(groups: impl IntoIterator<Item = (Option<&'a str>, Option<i32>)>) -> Vec<(String, u32)> {
    let counted = groups.into_iter().filter_map(|(name, count)| Some((name?.to_owned(), unsigned(count)?)));
    counted.filter(|(name, count)| *count > 0 && is_accelerated(name)).collect()
}
