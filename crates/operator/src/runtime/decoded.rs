//! An object as far as it can be decoded. One that does not fit its type must not affect the others of its kind.

use std::sync::Arc;

use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;
use windlass_api::decode::{self, DecodeError};

use super::Kind;

pub(crate) enum Decoded<K> {
    Whole(Arc<K>),
    Undecodable(Arc<Undecodable<K>>),
}

pub(crate) struct Undecodable<K> {
    metadata: ObjectMeta,
    error: DecodeError,
    /// The fields that do decode. They say what the object owns, and must never be deployed or written back.
    readable_part: Option<Arc<K>>,
    is_status_whole: bool,
}

impl<K> Clone for Decoded<K> {
    fn clone(&self) -> Self {
        match self {
            Self::Whole(object) => Self::Whole(Arc::clone(object)),
            Self::Undecodable(undecodable) => Self::Undecodable(Arc::clone(undecodable)),
        }
    }
}

impl<K: Kind> Decoded<K> {
    /// Decodes an object that the API server has sent. Returns `None` only if it has no metadata.
    pub(crate) fn new(mut object: Value) -> Option<Self> {
        // Nothing here reads the managed fields, and they are often the larger part of an object.
        object.get_mut("metadata")?.as_object_mut()?.remove("managedFields");
        K::decode(object)
    }

    pub(super) fn from_json(object: &Value) -> Option<Self> {
        Some(match decode::decode(object) {
            Ok(whole) => Self::Whole(Arc::new(whole)),
            Err(error) => Self::Undecodable(Arc::new(Undecodable {
                metadata: ObjectMeta::deserialize(&object["metadata"]).ok()?,
                error,
                readable_part: decode::readable_part(object).map(Arc::new),
                is_status_whole: Option::<K::Status>::deserialize(&object["status"]).is_ok(),
            })),
        })
    }

    pub(crate) fn metadata(&self) -> &ObjectMeta {
        match self {
            Self::Whole(object) => object.metadata(),
            Self::Undecodable(undecodable) => &undecodable.metadata,
        }
    }

    pub(crate) fn whole(&self) -> Result<&Arc<K>, &DecodeError> {
        match self {
            Self::Whole(object) => Ok(object),
            Self::Undecodable(undecodable) => Err(&undecodable.error),
        }
    }

    /// The object, or as much of it as can be decoded.
    pub(crate) fn readable_part(&self) -> Option<&Arc<K>> {
        match self {
            Self::Whole(object) => Some(object),
            Self::Undecodable(undecodable) => undecodable.readable_part.as_ref(),
        }
    }

    /// The readable part, if its status can be edited and written back without losing a field.
    pub(super) fn with_whole_status(&self) -> Option<&Arc<K>> {
        match self {
            Self::Undecodable(undecodable) if !undecodable.is_status_whole => None,
            _ => self.readable_part(),
        }
    }

    /// Whether this copy shows a write whose answer was `written`.
    pub(super) fn has_caught_up_with(&self, written: &Self) -> bool {
        let version = |metadata: &ObjectMeta| metadata.resource_version.as_ref()?.parse::<u64>().ok();
        let cached = self.metadata();
        let written = written.metadata();
        // The write that removes a deleted object's last finalizer gives it no new version.
        cached.uid != written.uid
            || version(cached) > version(written)
            || (version(cached) == version(written) && cached.finalizers == written.finalizers)
    }
}
