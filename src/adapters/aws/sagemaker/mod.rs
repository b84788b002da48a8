//! SageMaker, and the auto scaling of its endpoints.

pub mod changes;
pub mod dependants;
pub mod endpoints;
pub mod notebooks;
pub mod references;
pub mod scaling;
pub mod training;
pub mod zero;

use crate::domain::fetched::Fault;

const ENDPOINTS: &str = "arn:{partition}:sagemaker:{region}:{account}:endpoint/*";
const CONFIGS: &str = "arn:{partition}:sagemaker:{region}:{account}:endpoint-config/*";
const COMPONENTS: &str = "arn:{partition}:sagemaker:{region}:{account}:inference-component/*";
const TRAINING_JOBS: &str = "arn:{partition}:sagemaker:{region}:{account}:training-job/*";

/// SageMaker reports a missing thing as a `ValidationException`, to be told from the others only by its words.
pub fn unless_missing<T>(result: Result<T, Fault>) -> Result<Option<T>, Fault> {
    let says_so = |message: &str| {
        ["Could not find", "does not exist", "RecordNotFound"].iter().any(|words| message.contains(words))
    };
    match result {
        Err(fault) if fault.code == "ResourceNotFound" => Ok(None),
        Err(fault) if fault.code == "ValidationException" && says_so(&fault.message) => Ok(None),
        result => result.map(Some),
    }
}
