//! Checks the policy's `metrics`.

use super::field::Field;
use super::file;
use super::yaml::{Mistake, Position};
use crate::domain::policy::metrics::{MetricSources, OwnName, Prometheus};
use crate::domain::policy::values;

const MOST_SOURCES: usize = 10;
/// CloudWatch's own limit.
const LONGEST_NAME: usize = 255;

pub fn resolve(given: &file::Metrics) -> Result<MetricSources, Mistake> {
    Ok(MetricSources {
        own_names: each(&given.cloudwatch, own_name, |a, b| (&a.namespace, &a.name) == (&b.namespace, &b.name))?,
        prometheus: each(&given.prometheus, prometheus, |a, b| a.name() == b.name())?,
    })
}

fn each<T, U>(
    field: &Field<Vec<Field<T>>>,
    read: fn(&T, Position) -> Result<U, Mistake>,
    is_same: fn(&U, &U) -> bool,
) -> Result<Vec<U>, Mistake> {
    let mut all = Vec::new();
    for (given, place) in field.items()? {
        let source = read(given, place)?;
        if all.iter().any(|earlier| is_same(earlier, &source)) {
            return Err(place.mistake("this repeats an earlier entry: remove one"));
        }
        if all.len() == MOST_SOURCES {
            return Err(place.mistake(format!("this list takes {MOST_SOURCES} entries: split the policy by account")));
        }
        all.push(source);
    }
    Ok(all)
}

fn own_name(given: &file::OwnName, place: Position) -> Result<OwnName, Mistake> {
    let name = |field: &Field<String>| {
        field.read(|text| match text.trim() {
            name if (1..=LONGEST_NAME).contains(&name.len()) && name.bytes().all(|b| (b' '..=b'~').contains(&b)) => {
                Ok(name.to_owned())
            }
            _ => Err(format!("a name in CloudWatch is 1 to {LONGEST_NAME} ASCII characters: copy it from the console")),
        })
    };
    let lacks = || place.mistake("this needs both `namespace` and `name`, as CloudWatch's console shows them");
    let namespace = name(&given.namespace)?.ok_or_else(lacks)?;
    if namespace == "AWS/EC2" {
        return Err(
            place.mistake("EC2 publishes a GPU's power and not its use, and that is read anyway: remove this entry")
        );
    }
    Ok(OwnName { namespace, name: name(&given.name)?.ok_or_else(lacks)?, gpu_dimension: name(&given.gpu_dimension)? })
}

fn prometheus(given: &file::Prometheus, place: Position) -> Result<Prometheus, Mistake> {
    let source = given.url.read(Prometheus::parse)?;
    let source = source.ok_or_else(|| place.mistake("this needs a `url`, such as https://prometheus.example.com"))?;
    let with_token = given.token.read(|text| source.clone().with_token(values::secret(text, "a token")?))?;
    Ok(with_token.unwrap_or(source))
}
