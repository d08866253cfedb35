use crate::host;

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
    /// The named fields, which [`Message::field`] reads.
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

/// The named fields of a message.
#[derive(Debug, Clone, Copy, Default)]
pub struct Fields<'a> {
    pub(crate) declared: Option<&'a [String]>,
    pub(crate) given: &'a [(&'a str, &'a str)],
}

impl<'a> Fields<'a> {
    /// Names and values for a unit test, where there is no host to evaluate paths.
    pub fn given(given: &'a [(&'a str, &'a str)]) -> Self {
        Self { declared: None, given }
    }
}

impl<'a> Message<'a> {
    /// Returns the value of the last header called `key`, if it has one.
    pub fn header(&self, key: &str) -> Option<&'a [u8]> {
        self.headers.iter().rfind(|header| header.key == key.as_bytes())?.value
    }

    /// Returns a field declared with [`Matcher::xpath`](crate::Matcher::xpath) or
    /// [`Matcher::json_path`](crate::Matcher::json_path). The host evaluates it
    /// now, so a message whose fields aren't asked for is never parsed. A field
    /// is absent if its path finds nothing or the value is malformed. If the host
    /// can't read a value that may be well-formed, the message fails.
    ///
    /// # Panics
    ///
    /// On a name that wasn't declared.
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
}
