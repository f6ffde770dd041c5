//! What an install carries over from the revision before it.

use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;
use windlass_chart::UserValues;
use windlass_cluster::{Client, Object, Resource};

use crate::{Error, Install, Installation};

const THIS_VERSION: &str = env!("CARGO_PKG_VERSION");

/// Merges the new values over those of the deployed revision, so that an upgrade cannot widen the operator's
/// permissions by leaving out a flag. Fails if the deployed revision is of a newer version, unless a downgrade is
/// allowed.
pub(crate) async fn complete(client: &Client, install: &Install) -> Result<UserValues, Error> {
    let Some(secret) = current_release_secret(client, &install.installation).await? else {
        return Ok(with_new(UserValues::default(), install));
    };
    let earlier = match windlass_release::made_from(&secret) {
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
            let name = secret.name();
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

/// The release Secret of the deployed revision, or else of the last one, since a failed first install also has values
/// to keep.
async fn current_release_secret(
    client: &Client,
    installation: &Installation,
) -> Result<Option<Value>, Error> {
    let secrets = client
        .list(&Resource::of::<Secret>(), &installation.namespace, &installation.storage_selector())
        .await?;
    let current = secrets.items("/items").iter().max_by_key(|secret| {
        let revision = secret.label("version").and_then(|number| number.parse::<u32>().ok());
        (secret.label("status") == Some("deployed"), revision)
    });
    Ok(current.cloned())
}

/// Compares only the major, minor and patch numbers.
fn is_newer(version: &str, than: &str) -> bool {
    let numbers = |version: &str| {
        version.split(['.', '-', '+']).take(3).map(|number| number.parse::<u64>().ok()).collect::<Vec<_>>()
    };
    numbers(version) > numbers(than)
}
