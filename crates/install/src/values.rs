//! What an install carries over from the revision before it.

use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;
use windlass_chart::UserValues;
use windlass_cluster::{Client, Object, Resource};

use crate::{Error, Install, Installation};

const THIS_VERSION: &str = env!("CARGO_PKG_VERSION");

/// The deployed revision's values with the new ones on top, so that no upgrade widens the operator's rights by
/// leaving out a flag. Fails if that revision is of a newer version, unless that is allowed.
pub(crate) async fn complete(actor: &Client, install: &Install) -> Result<UserValues, Error> {
    let Some(record) = current_record(actor, &install.installation).await? else {
        return Ok(with_new(UserValues::default(), install));
    };
    let earlier = match windlass_release::made_from(&record) {
        Some((version, _)) if is_newer(&version, THIS_VERSION) && !install.allow_downgrade => {
            return Err(Error::Downgrade(version));
        }
        _ if install.reset_values => UserValues::default(),
        Some((version, mut values)) => {
            // An image belongs to one version.
            if version != THIS_VERSION {
                values.remove("image");
            }
            UserValues::from_json(&values.into())?
        }
        None => {
            let name = record.name();
            let message = format!("cannot read the values in Secret {name}\nhint: give --reset-values");
            return Err(Error::Failed(message));
        }
    };
    Ok(with_new(earlier, install))
}

fn with_new(mut earlier: UserValues, install: &Install) -> UserValues {
    earlier.merge(install.values.clone());
    earlier
}

/// The deployed revision's record, or else the last: a first install that failed has values to keep too.
async fn current_record(actor: &Client, installation: &Installation) -> Result<Option<Value>, Error> {
    let records =
        actor.list(&Resource::of::<Secret>(), &installation.namespace, &installation.records()).await?;
    let current = records.items("/items").iter().max_by_key(|record| {
        let revision = record.label("version").and_then(|number| number.parse::<u32>().ok());
        (record.label("status") == Some("deployed"), revision)
    });
    Ok(current.cloned())
}

/// Goes by the three numbers alone.
fn is_newer(version: &str, than: &str) -> bool {
    let numbers = |version: &str| {
        version.split(['.', '-', '+']).take(3).map(|it| it.parse::<u64>().ok()).collect::<Vec<_>>()
    };
    numbers(version) > numbers(than)
}
