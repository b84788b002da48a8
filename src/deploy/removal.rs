//! Deletes the stack, and what was uploaded for it. The store stays, because undo needs it.

use super::template::Parameters;
use super::wind_down::Extent;
use super::{Deployer, uploads, usage};
use crate::setup::Failure;

impl Deployer<'_> {
    /// With `force`, it goes ahead even if something cannot be brought back.
    pub async fn remove(&self, force: bool) -> Result<(), Failure> {
        let (name, place) = (self.stack_name, self.place());
        let missing = || usage(format!("there is no stack {name} in {place}: check --stack and the region"));
        let stack = self.find_stack().await?.ok_or_else(missing)?;
        let parameters = Parameters(stack.parameters.clone());
        let delete = async {
            self.console.say(&format!("Deleting {name} from {place}"));
            self.delete(&stack).await
        };
        let store = stack.outputs.get("Store");
        if parameters.is_on("Apply") && store.is_some() {
            self.after_winding_down(&stack, Extent::Everywhere, force, delete).await?;
        } else {
            if let Ok(Some(owed)) = self.owed(&stack, Extent::Everywhere).await {
                let fix = "bring each back with gpusweep undo";
                self.console.note(&format!("this stack cannot act, so it leaves {owed} off or part-way: {fix}"));
            }
            delete.await?;
        }
        let stays = store.map(|store| format!(" The store stays: gpusweep undo ID --state {store} still works."));
        self.console.say(&format!("Deleted.{}", stays.unwrap_or_default()));
        if let Some(policy) = stack.outputs.get("AgentPolicyArn") {
            self.console.say(&format!(
                "The instances' policy {policy} stays, since a machine needs it to get its saved files back."
            ));
        }
        if let Some(set) = stack.outputs.get("MemberStackSet") {
            self.console.say(&format!("The StackSet {set} stays, since an undo in a member account needs its roles."));
        }

        let bucket = self.code_bucket(parameters.get("CodeBucket"));
        if uploads::bucket_exists(&bucket).await? {
            for key in bucket.keys(&self.prefix()).await? {
                bucket.remove(&key).await?;
            }
            if bucket.name == self.default_bucket() {
                bucket.delete_if_empty().await?;
            }
        }
        Ok(())
    }
}
