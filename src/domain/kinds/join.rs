//! Joins the kinds' definitions, operations, calls and observations, so that shared code can run them all.

macro_rules! join_kinds {
    ($($kind:ident($module:ident): [$($operation:ident),*];)+) => {
        pub fn definition(kind: Kind) -> &'static Definition {
            match kind { $(Kind::$kind => &$module::DEFINITION,)+ }
        }

        /// What an operation sets out to do, with all that undoing it needs. The history stores the variants' names.
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "kebab-case")]
        #[expect(clippy::large_enum_variant, reason = "it is boxed wherever many are held")]
        pub enum OperationSpec {
            $($($operation($module::operation::$operation),)*)+
        }

        /// One request that changes something in AWS.
        #[derive(Clone, Debug, PartialEq)]
        #[expect(dead_code, reason = "a kind with no operation makes no call")]
        pub enum Call {
            $($kind($module::operation::Call),)+
        }

        /// An operation's resource as it is now. Only its own kind's part is filled in.
        #[derive(Debug, Default)]
        #[expect(dead_code, reason = "a kind with no operation has nothing to see")]
        pub struct Seen {
            $(pub $module: $module::operation::Seen,)+
        }

        impl OperationSpec {
            pub fn effects(&self, journal: &Journal) -> Effects {
                match self { $($(Self::$operation(own) => own.effects(journal),)*)+ }
            }

            pub fn reversal(&self, operation: &str, has_failed: bool) -> Option<Self> {
                match self { $($(Self::$operation(own) => own.reversal(operation, has_failed),)*)+ }
            }

            pub fn wake(&self, terms: &crate::domain::off_hours::OffHours) -> Option<Self> {
                match self { $($(Self::$operation(own) => own.wake(terms),)*)+ }
            }

            pub fn hurry(&mut self) {
                match self { $($(Self::$operation(own) => own.hurry(),)*)+ }
            }

            pub fn describe(&self) -> String {
                match self { $($(Self::$operation(own) => own.describe(),)*)+ }
            }

            pub fn is_same_as(&self, fresh: &Self) -> bool {
                match self {
                    $($(Self::$operation(own) => matches!(fresh, Self::$operation(fresh) if own.is_same_as(fresh)),)*)+
                }
            }
        }

        impl Operation {
            pub fn next(&self, seen: &Seen, run_id: &str, now: Time) -> Next<Call> {
                match &self.spec {
                    $($(OperationSpec::$operation(own) => self.step(own, &seen.$module, run_id, now).map(Call::$kind),)*)+
                }
            }
        }
    };
}

pub(super) use join_kinds;
