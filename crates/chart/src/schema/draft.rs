//! The drafts of JSON Schema, and the keywords that each knows.

use super::{Type, uri};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Draft {
    Four,
    Six,
    Seven,
    Y2019,
    Y2020,
}

impl Draft {
    /// The draft whose own schema is at this URL.
    pub(super) fn at(url: &str) -> Option<Self> {
        let url = uri::split(url).0;
        let address = url.strip_prefix("http://").or_else(|| url.strip_prefix("https://"))?;
        match address.strip_prefix("json-schema.org/")? {
            "draft-04/schema" => Some(Self::Four),
            "draft-06/schema" => Some(Self::Six),
            "draft-07/schema" => Some(Self::Seven),
            "draft/2019-09/schema" => Some(Self::Y2019),
            "draft/2020-12/schema" | "schema" => Some(Self::Y2020),
            _ => None,
        }
    }
}

/// What a keyword's value must be.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Schema,
    SchemaOrBoolean,
    Schemas,
    SchemaOrSchemas,
    SchemaOrKeys,
    /// A mapping whose values have this form.
    Each(&'static Form),
    /// A mapping from patterns to schemas.
    ByPattern,
    Is(Type),
    Count,
    Positive,
    Keys,
    Choices,
    Types,
    Pattern,
    Reference,
    ChartId,
    Anchor,
}

/// Returns `None` for a keyword that the draft does not define. Such a keyword may have any value.
pub(super) fn form(keyword: &[u8], draft: Draft) -> Option<Form> {
    use Draft::{Four, Seven, Six, Y2019, Y2020};
    let (since, form) = match keyword {
        b"description" | b"title" | b"format" | b"$schema" => (Four, Form::Is(Type::String)),
        b"type" => (Four, Form::Types),
        b"properties" | b"definitions" => (Four, Form::Each(&Form::Schema)),
        b"patternProperties" => (Four, Form::ByPattern),
        b"additionalProperties" => (Four, Form::SchemaOrBoolean),
        b"additionalItems" if draft < Y2020 => (Four, Form::SchemaOrBoolean),
        b"items" => (Four, if draft < Y2020 { Form::SchemaOrSchemas } else { Form::Schema }),
        b"dependencies" => (Four, Form::Each(&Form::SchemaOrKeys)),
        b"allOf" | b"anyOf" | b"oneOf" => (Four, Form::Schemas),
        b"not" => (Four, Form::Schema),
        b"required" => (Four, Form::Keys),
        b"enum" => (Four, if draft < Y2019 { Form::Choices } else { Form::Is(Type::Array) }),
        b"pattern" => (Four, Form::Pattern),
        b"minimum" | b"maximum" => (Four, Form::Is(Type::Number)),
        b"exclusiveMinimum" | b"exclusiveMaximum" => {
            (Four, Form::Is(if draft == Four { Type::Boolean } else { Type::Number }))
        }
        b"multipleOf" => (Four, Form::Positive),
        b"minLength" | b"maxLength" | b"minItems" | b"maxItems" | b"minProperties" | b"maxProperties" => {
            (Four, Form::Count)
        }
        b"uniqueItems" => (Four, Form::Is(Type::Boolean)),
        b"id" | b"$ref" if draft == Four => (Four, Form::Is(Type::String)),
        b"$ref" => (Six, Form::Reference),
        b"$id" => (Six, if draft < Y2019 { Form::Reference } else { Form::ChartId }),
        b"contains" | b"propertyNames" => (Six, Form::Schema),
        b"if" | b"then" | b"else" => (Seven, Form::Schema),
        b"examples" => (Seven, Form::Is(Type::Array)),
        b"$comment" | b"contentMediaType" | b"contentEncoding" => (Seven, Form::Is(Type::String)),
        b"readOnly" | b"writeOnly" => (Seven, Form::Is(Type::Boolean)),
        b"$defs" | b"dependentSchemas" => (Y2019, Form::Each(&Form::Schema)),
        b"dependentRequired" => (Y2019, Form::Each(&Form::Keys)),
        b"unevaluatedItems" | b"unevaluatedProperties" | b"contentSchema" => (Y2019, Form::Schema),
        b"minContains" | b"maxContains" => (Y2019, Form::Count),
        b"deprecated" => (Y2019, Form::Is(Type::Boolean)),
        b"$anchor" => (Y2019, Form::Anchor),
        b"$recursiveRef" => (Y2019, Form::Reference),
        b"$recursiveAnchor" => (Y2019, if draft == Y2019 { Form::Is(Type::Boolean) } else { Form::Anchor }),
        b"prefixItems" => (Y2020, Form::Schemas),
        b"$dynamicRef" => (Y2020, Form::Reference),
        b"$dynamicAnchor" => (Y2020, Form::Anchor),
        _ => return None,
    };
    (draft >= since).then_some(form)
}
