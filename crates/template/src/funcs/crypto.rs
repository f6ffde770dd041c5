//! Checksums, password hashes and AES.

use aws_lc_rs::cipher::{
    AES_256, DecryptingKey, DecryptionContext, EncryptingKey, EncryptionContext, UnboundCipherKey,
};
use aws_lc_rs::{digest, hmac};
use sha2::{Digest, Sha256, Sha512};

use super::{CallResult, Function, Single};
use crate::exec::RenderState;
use crate::go::base::{BASE64, decode64};
use crate::pki::random_bytes;
use crate::{Kind, Param, Str, Type, Value};

/// The steps that the deliberately slow hashes cost. The default limit allows 200 bcrypt or 50 scrypt hashes.
const BCRYPT_STEPS: usize = 500_000;
const SCRYPT_STEPS: usize = 2_000_000;

const BLOCK: usize = 16;

pub(super) static FUNCTIONS: &[Function] = &[
    function!("sha1sum", |text: &Str| hex::encode(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, text))),
    function!("sha256sum", |text: &Str| hex::encode(Sha256::digest(text))),
    function!("sha512sum", |text: &Str| hex::encode(Sha512::digest(text))),
    function!("adler32sum", |text: &Str| adler2::adler32_slice(text).to_string()),
    function!("bcrypt", |state: &RenderState, password: &Str| hash_password(state, password)?),
    function!("htpasswd", |state: &RenderState, user: &Str, password: &Str| {
        if user.contains(&b':') {
            [b"invalid username: ", &**user].concat()
        } else {
            [user, &b":"[..], hash_password(state, password)?.as_bytes()].concat()
        }
    }),
    function!("derivePassword", |state: &RenderState,
                                 counter: Counter,
                                 style: &Str,
                                 secret: &Str,
                                 user: &Str,
                                 site: &Str| {
        state.budget.spend(SCRYPT_STEPS)?;
        derive_password(counter, style, secret, user, site)?
    }),
    function!("encryptAES", |password: &Str, text: &Str| if text.is_empty() {
        Vec::new()
    } else {
        encrypt(password, text)?
    }),
    function!("decryptAES", |password: &Str, text: &Str| {
        if text.is_empty() {
            Vec::new()
        } else {
            decrypt(password, decode64(text)?).ok_or("the text cannot be decrypted")?
        }
    }),
];

fn hash_password(state: &RenderState<'_>, password: &[u8]) -> CallResult<String> {
    if password.len() > 72 {
        return Ok("failed to encrypt string with bcrypt: bcrypt: password length exceeds 72 bytes".into());
    }
    state.budget.spend(BCRYPT_STEPS)?;
    let hash = bcrypt::hash_with_salt(password, 10, random_block()?).map_err(|error| error.to_string())?;
    Ok(hash.format_for_version(bcrypt::Version::TwoA))
}

fn random_block() -> CallResult<[u8; BLOCK]> {
    Ok(random_bytes(BLOCK)?.try_into().map_err(|_| "too few random bytes")?)
}

/// Sprig uses the password itself as the key, cut or padded with zeros.
fn aes_key(password: &[u8]) -> Option<UnboundCipherKey> {
    let key: [u8; 32] = std::array::from_fn(|index| password.get(index).copied().unwrap_or(0));
    UnboundCipherKey::new(&AES_256, &key).ok()
}

fn encrypt(password: &[u8], text: &[u8]) -> CallResult<Vec<u8>> {
    let iv = random_block()?;
    let padding = BLOCK - text.len() % BLOCK;
    let mut data = [&iv, text, &vec![padding.to_le_bytes()[0]; padding]].concat();
    let key = aes_key(password).and_then(|key| EncryptingKey::cbc(key).ok());
    let encrypted = key
        .and_then(|key| key.less_safe_encrypt(&mut data[BLOCK..], EncryptionContext::Iv128(iv.into())).ok());
    encrypted.map(|_| BASE64.encode(&data)).ok_or_else(|| "the text cannot be encrypted".into())
}

/// Like Sprig, this trusts the last byte to be the length of the padding.
fn decrypt(password: &[u8], mut data: Vec<u8>) -> Option<Vec<u8>> {
    let (iv, blocks) = data.split_first_chunk_mut::<BLOCK>()?;
    let text = DecryptingKey::cbc(aes_key(password)?)
        .ok()?
        .decrypt(blocks, DecryptionContext::Iv128((*iv).into()))
        .ok()?;
    Some(text[..text.len().checked_sub((*text.last()?).into())?].into())
}

/// A `uint32`. Only a literal can have this type in a template.
#[derive(Clone, Copy)]
struct Counter(i64);

impl Single<'_> for Counter {
    const PARAM: Param = {
        static UINT32: Type = Type::new("uint32", Kind::Uint64);
        Param::Typed(&UINT32)
    };

    fn read(value: &Value) -> Option<Self> {
        Some(Self(super::numbers::to_int(value)))
    }
}

/// The Master Password algorithm.
fn derive_password(
    Counter(counter): Counter,
    style: &[u8],
    secret: &[u8],
    user: &[u8],
    site: &[u8],
) -> CallResult<Vec<u8>> {
    let patterns = match style {
        b"maximum" => "anoxxxxxxxxxxxxxxxxx axxxxxxxxxxxxxxxxxno",
        b"long" => {
            "CvcvnoCvcvCvcv CvcvCvcvnoCvcv CvcvCvcvCvcvno CvccnoCvcvCvcv CvccCvcvnoCvcv CvccCvcvCvcvno CvcvnoCvccCvcv \
             CvcvCvccnoCvcv CvcvCvccCvcvno CvcvnoCvcvCvcc CvcvCvcvnoCvcc CvcvCvcvCvccno CvccnoCvccCvcv CvccCvccnoCvcv \
             CvccCvccCvcvno CvcvnoCvccCvcc CvcvCvccnoCvcc CvcvCvccCvccno CvccnoCvcvCvcc CvccCvcvnoCvcc CvccCvcvCvccno"
        }
        b"medium" => "CvcnoCvc CvcCvcno",
        b"short" => "Cvcn",
        b"basic" => "aaanaaan aannaaan aaannaaa",
        b"pin" => "nnnn",
        _ => return Ok([b"cannot find password template ", style].concat()),
    };
    let scoped =
        |text: &[u8]| [b"com.lyndir.masterpassword", &(text.len() as u64).to_be_bytes()[4..], text].concat();
    let mut key = [0; 64];
    let cost = scrypt::Params::new(15, 8, 2).map_err(|error| error.to_string())?;
    scrypt::scrypt(secret, &scoped(user), &cost, &mut key).map_err(|error| error.to_string())?;
    let seed = hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, &key),
        &[&scoped(site), &counter.to_be_bytes()[4..]].concat(),
    );
    let seed = seed.as_ref();
    let patterns: Vec<_> = patterns.split(' ').collect();
    let pattern = patterns[usize::from(seed[0]) % patterns.len()];
    let pick = |(class, &byte): (u8, &u8)| characters(class)[usize::from(byte) % characters(class).len()];
    Ok(pattern.bytes().zip(&seed[1..]).map(pick).collect())
}

fn characters(class: u8) -> &'static [u8] {
    match class {
        b'C' => b"BCDFGHJKLMNPQRSTVWXYZ",
        b'v' => b"aeiou",
        b'c' => b"bcdfghjklmnpqrstvwxyz",
        b'a' => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz",
        b'n' => b"0123456789",
        b'o' => b"@&%?,=[]_:-+*$#!'^~;()/.",
        _ => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz0123456789!@#$%^&*()",
    }
}
