//! SOPS files: any content is told to be one or not, and what is read from one can be written in every format.

use std::path::Path;

use runbook::internal::value::sops::{EncryptedFile, Format, MacCheck};

use super::{Target, or_shown};
use crate::seeds;

pub const TARGET: Target = Target {
    name: "sops",
    check,
    seeds: || {
        let with_metadata = |text: &String| format!("{text}sops: {{mac: 'ENC[]', lastmodified: now}}\n");
        let flat = [
            "#c\nA=b\nsops_mac=ENC[]\nsops_lastmodified=now\n",
            "; c\n[s]\na = `b`\n[sops]\nmac = ENC[]\nlastmodified = now\n",
        ];
        let json = r#"{"data": "x", "sops": {"mac": "ENC[]", "lastmodified": "now"}}"#;
        let yaml = seeds::case_files("vars", "all.yml");
        yaml.iter().map(with_metadata).chain(flat.map(String::from)).chain([json.into()]).collect()
    },
    words: || {
        seeds::words(
            r#"--- &a *a <<: !!binary """ ` ENC[AES256_GCM,data:,iv:AA==,tag:AA==,type:comment] mac_only_encrypted
            encrypted_regex unencrypted_suffix key_groups age enc recipient __list_0 __map_enc .inf 2024-01-02"#,
        )
    },
};

fn check(input: &[u8]) {
    let Some(file) = or_shown(EncryptedFile::parse(input, Path::new("file"))).flatten() else { return };
    assert!(file.decrypt_with_key(&[0; 32], MacCheck::Verify).is_err(), "a MAC was forged");
    let Some(plain) = or_shown(file.decrypt_with_key(&[0; 32], MacCheck::Skip)) else { return };
    for format in [Format::Yaml, Format::Json, Format::Dotenv, Format::Ini, Format::Binary] {
        or_shown(plain.to_bytes(format));
    }
}
