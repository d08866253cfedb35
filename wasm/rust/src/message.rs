use crate::{Json, host};

/// One entry of a partition's log. In the key, the value and header values,
/// `None` differs from empty.
#[derive(Debug, Clone, Copy, Default)]
pub struct Message<'a> {
    /// The topic's name.
    pub topic: &'a str,
    /// The partition's id, from 0.
    pub partition: i32,
    /// The message's offset in its partition.
    pub offset: i64,
    /// The message's timestamp.
    pub time: Time,
    /// The key, if there is one.
    pub key: Option<&'a [u8]>,
    /// The value; `None` is a tombstone.
    pub value: Option<&'a [u8]>,
    /// The headers in their order. A name may repeat.
    pub headers: &'a [Header<'a>],
    /// What [`Message::field`] and [`Message::json`] read.
    pub fields: Fields<'a>,
}

/// A moment, counted from the Unix epoch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time {
    /// Whole seconds, negative before 1970.
    pub seconds: i64,
    /// Nanoseconds after that second.
    pub nanos: u32,
}

/// A named value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header<'a> {
    /// The name, which brokers don't promise to be UTF-8.
    pub key: &'a [u8],
    /// The value, if there is one.
    pub value: Option<&'a [u8]>,
}

/// What the host works out from a message: its named fields, and its value as JSON.
#[derive(Debug, Clone, Copy, Default)]
pub struct Fields<'a> {
    pub(crate) declared: Option<&'a [String]>,
    pub(crate) given: &'a [(&'a str, &'a str)],
    pub(crate) json: Option<&'a str>,
}

impl<'a> Fields<'a> {
    /// Names and values for a unit test, where there is no host to evaluate paths.
    pub fn given(given: &'a [(&'a str, &'a str)]) -> Self {
        Self { given, ..Self::default() }
    }

    /// Adds the result of [`Message::json`] for a unit test, where there is no host to convert
    /// XML. A value that is JSON already doesn't need it.
    pub fn with_json(self, json: &'a str) -> Self {
        Self { json: Some(json), ..self }
    }
}

impl<'a> Message<'a> {
    /// Returns the value of the last header called `key`, if it has one.
    pub fn header(&self, key: &str) -> Option<&'a [u8]> {
        self.headers.iter().rfind(|header| header.key == key.as_bytes())?.value
    }

    /// Returns a field declared with [`xpath`](crate::Module::xpath) or
    /// [`json_path`](crate::Module::json_path). The host evaluates it
    /// now, so a message whose fields aren't asked for is never parsed. A field
    /// is absent if its path finds nothing or the value is malformed. If the host
    /// can't read a value that may be well-formed, the message fails.
    ///
    /// # Panics
    ///
    /// On a name that wasn't declared.
    #[track_caller]
    pub fn field(&self, name: &str) -> Option<String> {
        let Some(declared) = self.fields.declared else {
            let (_, value) = self.fields.given.iter().find(|(given, _)| *given == name)?;
            return Some(value.to_string());
        };
        match declared.iter().position(|known| known == name) {
            Some(index) => host::field(index),
            None => panic!("field {name:?} was not declared"),
        }
    }

    /// Returns the value as JSON, for [`Json`] or another parser. The host converts XML, so a
    /// module needs no XML parser, and passes JSON on. There is none for a tombstone, or for a value
    /// that is neither. If the host can't read a value that may be well-formed, the message fails.
    pub fn json(&self) -> Option<String> {
        if self.fields.declared.is_some() {
            return host::json(self.value.map_or(4096, |value| value.len() + 64));
        }
        let value = || std::str::from_utf8(self.value?).ok().filter(|text| text.parse::<Json>().is_ok());
        self.fields.json.or_else(value).map(String::from)
    }
}
