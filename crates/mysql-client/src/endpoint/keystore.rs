//! Java key stores (JKS, PKCS #12) and PEM files, as the PEM that both drivers take.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use p12_keystore::{KeyStoreEntry, Pkcs12ImportPolicy};
use percent_encoding::percent_decode_str;

const JKS_MAGIC: [u8; 4] = [0xFE, 0xED, 0xFE, 0xED];
const DER_SEQUENCE: u8 = 0x30;

#[derive(Default)]
pub struct Pem {
    pub certificates: Vec<u8>,
    pub key: Vec<u8>,
}

impl Pem {
    fn add(&mut self, label: &str, der: &[u8]) {
        let part =
            if label.ends_with("PRIVATE KEY") { &mut self.key } else { &mut self.certificates };
        part.extend(pem::encode(&pem::Pem::new(label, der)).into_bytes());
    }
}

/// Reads each store once, however many URLs name it.
pub fn read(url: &str, password: &str) -> Result<Arc<Pem>, String> {
    type Stores = BTreeMap<(String, String), Result<Arc<Pem>, String>>;
    static STORES: Mutex<Stores> = Mutex::new(BTreeMap::new());
    let mut stores = STORES.lock().unwrap_or_else(PoisonError::into_inner);
    let store = stores.entry((url.to_owned(), password.to_owned()));
    let pem = store.or_insert_with(|| read_file(url, password).map(Arc::new)).clone()?;
    match pem.certificates.is_empty() {
        true => Err(format!("{url} holds no certificate; give a JKS, PKCS #12 or PEM file")),
        false => Ok(pem),
    }
}

pub fn read_key(path: &str) -> Result<Vec<u8>, String> {
    let key = Some(read_file(path, "")?.key).filter(|key| !key.is_empty());
    key.ok_or(format!("{path} holds no private key; give a PEM file"))
}

fn read_file(url: &str, password: &str) -> Result<Pem, String> {
    let path = url.strip_prefix("file://").or(url.strip_prefix("file:")).unwrap_or(url);
    let path = percent_decode_str(path).decode_utf8_lossy();
    let bytes = std::fs::read(&*path).map_err(|error| format!("cannot read {path} ({error})"))?;
    let mut found = Pem::default();
    let outcome = if bytes.starts_with(&JKS_MAGIC) {
        read_jks(&bytes, password, &mut found).map_err(|error| error.to_string())
    } else if bytes.first() == Some(&DER_SEQUENCE) {
        read_pkcs12(&bytes, password, &mut found).map_err(|error| error.to_string())
    } else {
        let add = |blocks: Vec<pem::Pem>| {
            blocks.iter().for_each(|block| found.add(block.tag(), block.contents()))
        };
        pem::parse_many(&bytes).map(add).map_err(|error| error.to_string())
    };
    outcome.map_err(|cause| {
        format!("cannot open {path} ({cause}); check the file and its password")
    })?;
    Ok(found)
}

fn read_jks(bytes: &[u8], password: &str, found: &mut Pem) -> Result<(), jks::KeyStoreError> {
    let mut store = jks::KeyStore::new();
    store.load(bytes, password.as_bytes())?;
    for alias in store.aliases() {
        if !store.is_private_key_entry(&alias) {
            found.add(
                "CERTIFICATE",
                &store.get_trusted_certificate_entry(&alias)?.certificate.content,
            );
            continue;
        }
        let entry = store.get_private_key_entry(&alias, password.as_bytes())?;
        // The key's own certificate must come first.
        let others = std::mem::take(&mut found.certificates);
        entry
            .certificate_chain
            .iter()
            .for_each(|certificate| found.add("CERTIFICATE", &certificate.content));
        found.certificates.extend(others);
        found.key.clear();
        found.add("PRIVATE KEY", &entry.private_key);
    }
    Ok(())
}

fn read_pkcs12(bytes: &[u8], password: &str, found: &mut Pem) -> p12_keystore::Result<()> {
    let store = p12_keystore::KeyStore::from_pkcs12(bytes, password, Pkcs12ImportPolicy::Relaxed)?;
    if let Some((_, chain)) = store.private_key_chain() {
        found.add("PRIVATE KEY", chain.key().as_der());
        chain.certs().iter().for_each(|certificate| found.add("CERTIFICATE", certificate.as_der()));
    }
    for (_, entry) in store.entries() {
        if let KeyStoreEntry::Certificate(certificate) = entry {
            found.add("CERTIFICATE", certificate.as_der());
        }
    }
    Ok(())
}
