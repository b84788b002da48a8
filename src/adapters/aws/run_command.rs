//! Questions to a machine, through one Systems Manager document. It runs as root, so it is sent only if it is still ours.

use aws_sdk_ssm::types::{CommandInvocationStatus as Status, DocumentFormat, DocumentHashType};
use serde_json::Value;

use super::Regional;
use super::ec2::INSTANCES;
use super::sdk::incomplete;
use crate::domain::access::{Access, Grant, Need};
use crate::domain::fetched::{Fault, FaultKind, UNREACHABLE_HOST};
use crate::domain::format::shorten;
use crate::domain::host::{Question, Reply};
use crate::domain::time::Span;

pub const DOCUMENT_NAME: &str = "gpusweep-before-stop-v1";
const DOCUMENT: &str = include_str!("before-stop.json");
const DOCUMENT_ARN: &str = "arn:{partition}:ssm:{region}:{account}:document/gpusweep-before-stop-v1";
/// For the command to begin. The document limits how long it runs.
const DELIVER_WITHIN_SECONDS: i32 = 600;
/// The shell's for a program that is missing or cannot run, and the program's own for arguments that it does not know.
const EXITS_OF_A_MISSING_AGENT: [i32; 3] = [127, 126, 2];

pub const GRANTS: &[Grant] = &[
    Grant::new("CheckHostDocument", Access::Act, &["ssm:DescribeDocument", "ssm:GetDocument"])
        .on(&[DOCUMENT_ARN])
        .needed_by(&[Need::AskingHosts]),
    // A command needs both its document and its instance to be allowed.
    Grant::new("AskHosts", Access::Act, &["ssm:SendCommand"])
        .on(&[DOCUMENT_ARN, INSTANCES])
        .needed_by(&[Need::AskingHosts]),
    Grant::new("ReadHostAnswers", Access::Act, &["ssm:GetCommandInvocation"]).needed_by(&[Need::AskingHosts]),
];

/// The version of the document that was found to be ours.
#[derive(Clone)]
pub struct Pinned {
    version: String,
    hash: String,
}

impl Regional {
    fn ssm(&self) -> &aws_sdk_ssm::Client {
        self.ssm.get_or_init(|| client!(aws_sdk_ssm, &self.config))
    }

    /// CloudFormation rewrites a document's text, so its meaning is compared, and then the hash of that text is pinned.
    pub async fn pinned_document(&self) -> Result<Pinned, Fault> {
        let check = async || {
            let described =
                self.caller.send("DescribeDocument", self.ssm().describe_document().name(DOCUMENT_NAME).send());
            let described = described.await.map_err(|fault| match &*fault.code {
                "InvalidDocument" => Fault::refused(format!(
                    "this account and region lack the Systems Manager document {DOCUMENT_NAME}, which the stack's InstallAgent makes"
                )),
                _ => fault,
            })?;
            let pinned =
                described.document.and_then(|it| Some(Pinned { version: it.document_version?, hash: it.hash? }));
            let pinned = pinned.ok_or_else(|| incomplete("DescribeDocument", "a version and a hash"))?;
            let call = self.ssm().get_document().name(DOCUMENT_NAME).document_version(&pinned.version);
            let content =
                self.caller.send("GetDocument", call.document_format(DocumentFormat::Json).send()).await?.content;
            let meaning = |text: &str| serde_json::from_str::<Value>(text).ok();
            (content.as_deref().and_then(meaning) == meaning(DOCUMENT)).then_some(pinned).ok_or_else(|| {
                Fault::refused(format!(
                    "the Systems Manager document {DOCUMENT_NAME} has been edited, so it is not sent: deploy it again"
                ))
            })
        };
        self.shared.host_document.get_or_try_init(check).await.cloned()
    }

    /// Returns the command's id.
    pub async fn ask_host(
        &self,
        id: &str,
        question: &Question,
        Pinned { version, hash }: Pinned,
    ) -> Result<String, Fault> {
        let Question { step, preparation, token, begin_by } = question;
        let seconds = |span: Span| span.as_seconds().max(0).to_string();
        let parameters = [
            ("Step", step.to_string()),
            ("Disk", preparation.disk.to_string()),
            ("SaveTo", preparation.save_to.clone().unwrap_or_else(|| "none".to_owned())),
            ("HookSeconds", seconds(preparation.hooks_within.unwrap_or(Span::ZERO))),
            ("SaveSeconds", seconds(preparation.save_within)),
            ("BeginBy", begin_by.unix().to_string()),
            ("Token", token.clone()),
        ];
        let call = self.ssm().send_command().instance_ids(id).timeout_seconds(DELIVER_WITHIN_SECONDS);
        let call = call.document_name(DOCUMENT_NAME).document_version(version);
        let call = call.document_hash(hash).document_hash_type(DocumentHashType::Sha256);
        let call = parameters.into_iter().fold(call, |call, (name, value)| call.parameters(name, vec![value]));
        match self.caller.send("SendCommand", call.send()).await {
            Ok(reply) => reply.command.and_then(|it| it.command_id).ok_or_else(|| incomplete("SendCommand", "an id")),
            Err(fault) if ["InvalidInstanceId", "UnsupportedPlatformType"].contains(&&*fault.code) => Err(Fault::new(
                FaultKind::Refused,
                UNREACHABLE_HOST,
                "Systems Manager does not manage it as a Linux machine",
            )),
            Err(fault) => Err(fault),
        }
    }

    pub async fn command_reply(&self, id: &str, command: &str) -> Result<Reply, Fault> {
        let call = self.ssm().get_command_invocation().command_id(command).instance_id(id);
        let reply = match self.caller.send("GetCommandInvocation", call.send()).await {
            // A command that was just sent may not show yet.
            Err(fault) if fault.code == "InvocationDoesNotExist" => return Ok(Reply::Awaited),
            reply => reply?,
        };
        Ok(match reply.status().ok_or_else(|| incomplete("GetCommandInvocation", "a status"))? {
            Status::Pending | Status::InProgress | Status::Delayed => Reply::Awaited,
            Status::Success => Reply::of_output(reply.standard_output_content().unwrap_or_default()),
            Status::Failed if EXITS_OF_A_MISSING_AGENT.contains(&reply.response_code()) => {
                Reply::Lost("gpusweep-host is missing there, or too old: install this release's agent".to_owned())
            }
            other => {
                let details = shorten(reply.status_details().unwrap_or(other.as_str()), 60);
                Reply::Lost(format!("Systems Manager's command {command} ended as {details}"))
            }
        })
    }
}
