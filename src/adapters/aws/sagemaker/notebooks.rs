//! Reading, stopping and starting notebook instances.

use async_trait::async_trait;
use aws_sdk_sagemaker::types::{NotebookInstanceStatus, NotebookInstanceSummary};

use super::unless_missing;
use crate::adapters::aws::Regional;
use crate::adapters::aws::permissions::{
    ONLY_MARKS, ONLY_SNOOZE, ONLY_SNOOZE_OR_TIMER, ONLY_STATUS, OPTS_OUT, WAS_STOPPED,
};
use crate::adapters::aws::sdk::{incomplete, time};
use crate::adapters::cloudwatch_gpus::names::notebook_metrics;
use crate::domain::access::{Access, Grant, Need, Role};
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kind::Kind;
use crate::domain::kinds::instance::data::Metric;
use crate::domain::kinds::notebook::data::{Notebook, Status};
use crate::domain::kinds::notebook::operation::Call;
use crate::domain::policy::Action;
use crate::engine::observe::notebook::Notebooks;

const NOTEBOOKS: &[&str] = &["arn:{partition}:sagemaker:{region}:{account}:notebook-instance/*"];
const READ: &[&str] = &["sagemaker:DescribeNotebookInstance", "sagemaker:ListTags"];
const TAG: &[&str] = &["sagemaker:AddTags"];
const ANY_RULE: &[Need] = &[Need::Rule(Kind::Notebook)];

pub const GRANTS: &[Grant] = &[
    Grant::new("ListNotebooks", Access::Read, &["sagemaker:ListNotebookInstances"]).needed_by(ANY_RULE),
    Grant::new("ObserveNotebooks", Access::Read, READ).on(NOTEBOOKS).needed_by(ANY_RULE),
    Grant::new(
        "StopAndStartNotebooks",
        Access::Act,
        &["sagemaker:StartNotebookInstance", "sagemaker:StopNotebookInstance"],
    )
    .on(NOTEBOOKS)
    .needed_by(&[Need::Doing(Kind::Notebook, Action::Stop)]),
    Grant::new("TagNotebooks", Access::Act, TAG)
        .on(NOTEBOOKS)
        .only_if(ONLY_MARKS)
        .needed_by(&[Need::Marking(Kind::Notebook)]),
    Grant::new("UntagNotebooks", Access::Act, &["sagemaker:DeleteTags"])
        .on(NOTEBOOKS)
        .only_if(ONLY_STATUS)
        .needed_by(&[Need::Marking(Kind::Notebook)]),
    Grant::new("SnoozeAndTimeNotebooks", Access::Operate, TAG)
        .on(NOTEBOOKS)
        .only_if(ONLY_SNOOZE_OR_TIMER)
        .needed_by(ANY_RULE),
    Grant::new("FindPressedNotebook", Access::Read, READ).on(NOTEBOOKS).held_by(&[Role::Buttons]),
    Grant::new("SnoozeNotebook", Access::Read, TAG).on(NOTEBOOKS).only_if(ONLY_SNOOZE).held_by(&[Role::Buttons]),
    Grant::new("OptNotebookOut", Access::Read, TAG).on(NOTEBOOKS).only_if(OPTS_OUT).held_by(&[Role::Buttons]),
    Grant::new("StartStoppedNotebook", Access::Read, &["sagemaker:StartNotebookInstance"])
        .on(NOTEBOOKS)
        .only_if(&[WAS_STOPPED])
        .held_by(&[Role::Buttons]),
];

/// A summary and a description have the same fields, and no type in common.
macro_rules! notebook {
    ($raw:expr) => {
        (|| {
            Some(Notebook::new(
                $raw.notebook_instance_name()?,
                $raw.notebook_instance_arn()?.to_owned(),
                $raw.instance_type()?.as_str(),
                status($raw.notebook_instance_status()?),
                time($raw.last_modified_time().or($raw.creation_time())?),
            ))
        })()
    };
}

#[async_trait(?Send)]
impl Notebooks for Regional {
    async fn notebooks(&self) -> Result<Vec<Notebook>, Fault> {
        let listed = self.list_notebooks(None).await?;
        let all = listed.iter().map(|raw| notebook!(raw).map(|notebook| self.remembered(notebook)));
        all.collect::<Option<_>>()
            .ok_or_else(|| incomplete("ListNotebookInstances", "a notebook's name, type, status or times"))
    }

    async fn notebook(&self, name: &str) -> Result<Option<Notebook>, Fault> {
        const ACTION: &str = "DescribeNotebookInstance";
        let call = || self.sagemaker().describe_notebook_instance().notebook_instance_name(name).send();
        let Some(raw) = unless_missing(self.paced(ACTION, call).await)? else { return Ok(None) };
        let notebook = notebook!(raw).ok_or_else(|| incomplete(ACTION, "its type, status or times"))?;
        let (failure, platform) = (raw.failure_reason, Fetched::Known(raw.platform_identifier));
        Ok(Some(self.remembered(Notebook { failure, platform, ..notebook })))
    }

    fn notebook_metrics(&self, name: &str, gpus: u32) -> Vec<Metric> {
        notebook_metrics(name, gpus)
    }
}

impl Regional {
    /// Those with this status, or all.
    pub async fn list_notebooks(
        &self,
        status: Option<NotebookInstanceStatus>,
    ) -> Result<Vec<NotebookInstanceSummary>, Fault> {
        let call = self.sagemaker().list_notebook_instances().set_status_equals(status);
        let call = |token| call.clone().max_results(100).set_next_token(token).send();
        self.paced_pages("ListNotebookInstances", call, |page| (page.notebook_instances, page.next_token)).await
    }

    pub async fn change_notebook(&self, call: &Call) -> Result<(), Fault> {
        match call {
            Call::Stop { name } => {
                let call = self.sagemaker().stop_notebook_instance().notebook_instance_name(name);
                self.caller.send("StopNotebookInstance", call.send()).await.map(drop)
            }
            Call::Start { name } => {
                let call = self.sagemaker().start_notebook_instance().notebook_instance_name(name);
                self.caller.send("StartNotebookInstance", call.send()).await.map(drop)
            }
        }
    }

    /// Asked for and not built, since an ARN may spell the name in another case.
    pub async fn notebook_arn(&self, name: &str) -> Result<String, Fault> {
        if let Some(arn) = self.shared.notebook_arns.borrow().get(name) {
            return Ok(arn.clone());
        }
        let arn = self.notebook(name).await?.map(|notebook| notebook.arn);
        arn.ok_or_else(|| Fault::refused(format!("the notebook {name} no longer exists")))
    }

    fn remembered(&self, notebook: Notebook) -> Notebook {
        self.shared.notebook_arns.borrow_mut().insert(notebook.name().to_owned(), notebook.arn.clone());
        notebook
    }
}

fn status(raw: &NotebookInstanceStatus) -> Status {
    match raw {
        NotebookInstanceStatus::Pending => Status::Pending,
        NotebookInstanceStatus::InService => Status::InService,
        NotebookInstanceStatus::Stopping => Status::Stopping,
        NotebookInstanceStatus::Stopped => Status::Stopped,
        NotebookInstanceStatus::Failed => Status::Failed,
        NotebookInstanceStatus::Deleting => Status::Deleting,
        _ => Status::Changing,
    }
}
