use std::{
    collections::BTreeMap,
    fmt::{self, Write},
    ops::Index,
    str::FromStr,
};

use crate::Error;

/// A JSON value, for arguments and messages. Index it by name or position; what is
/// missing reads as [`Json::Null`]. `to_string` writes it, with an object's names sorted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Json {
    /// `null`, or no arguments at all.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number as it was written, so that long ids stay exact.
    Number(String),
    /// A string, unescaped.
    String(String),
    /// An array.
    Array(Vec<Json>),
    /// An object. If a name repeats, the last value is kept.
    Object(BTreeMap<String, Json>),
}

impl Json {
    /// Returns a string, or the text of a number.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) | Self::Number(text) => Some(text),
            _ => None,
        }
    }

    /// Returns the items of an array. `null` has none, and any other value is its own one item,
    /// as an XML element is when it isn't repeated.
    pub fn items(&self) -> &[Json] {
        match self {
            Self::Array(items) => items,
            Self::Null => &[],
            one => std::slice::from_ref(one),
        }
    }

    /// Makes an object of names and values.
    pub fn object<'a>(members: impl IntoIterator<Item = (&'a str, Json)>) -> Self {
        Self::Object(members.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let comma = |i| if i == 0 { "" } else { "," };
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Number(text) => f.write_str(text),
            Self::String(text) => write!(f, "{}", Quoted(text)),
            Self::Array(items) => {
                f.write_char('[')?;
                items.iter().enumerate().try_for_each(|(i, item)| write!(f, "{}{item}", comma(i)))?;
                f.write_char(']')
            }
            Self::Object(members) => {
                f.write_char('{')?;
                for (i, (name, value)) in members.iter().enumerate() {
                    write!(f, "{}{}:{value}", comma(i), Quoted(name))?;
                }
                f.write_char('}')
            }
        }
    }
}

struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_char('"')?;
        self.0.chars().try_for_each(|c| match c {
            '"' | '\\' => write!(f, "\\{c}"),
            '\0'..' ' => write!(f, "\\u{:04x}", c as u32),
            _ => f.write_char(c),
        })?;
        f.write_char('"')
    }
}

impl Index<&str> for Json {
    type Output = Json;

    fn index(&self, name: &str) -> &Json {
        match self {
            Self::Object(members) => members.get(name).unwrap_or(&Self::Null),
            _ => &Self::Null,
        }
    }
}

impl Index<usize> for Json {
    type Output = Json;

    fn index(&self, position: usize) -> &Json {
        match self {
            Self::Array(items) => items.get(position).unwrap_or(&Self::Null),
            _ => &Self::Null,
        }
    }
}

impl FromStr for Json {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut parser = Parser { rest: text };
        match parser.value(MAX_DEPTH) {
            Some(value) if parser.rest.trim_start_matches(SPACE).is_empty() => Ok(value),
            _ => Err(format!("JSON is malformed or nested too deep at byte {}", text.len() - parser.rest.len()).into()),
        }
    }
}

const MAX_DEPTH: usize = 128;
const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

/// Each method returns `None` for malformed text, and leaves `rest` at the fault.
struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn value(&mut self, depth: usize) -> Option<Json> {
        let depth = depth.checked_sub(1)?;
        if self.token("null") {
            Some(Json::Null)
        } else if self.token("true") {
            Some(Json::Bool(true))
        } else if self.token("false") {
            Some(Json::Bool(false))
        } else if self.token("[") {
            self.list("]", |parser| parser.value(depth)).map(Json::Array)
        } else if self.token("{") {
            self.list("}", |parser| parser.member(depth)).map(Json::Object)
        } else if self.rest.starts_with('"') {
            self.string().map(Json::String)
        } else {
            self.number().map(Json::Number)
        }
    }

    fn list<T, C: Default + Extend<T>>(&mut self, close: &str, item: impl Fn(&mut Self) -> Option<T>) -> Option<C> {
        let mut items = C::default();
        let mut closed = self.token(close);
        while !closed {
            items.extend([item(self)?]);
            closed = self.token(close);
            (closed || self.token(",")).then_some(())?;
        }
        Some(items)
    }

    fn member(&mut self, depth: usize) -> Option<(String, Json)> {
        let name = self.string()?;
        self.token(":").then_some(())?;
        Some((name, self.value(depth)?))
    }

    fn string(&mut self) -> Option<String> {
        self.token("\"").then_some(())?;
        let mut text = String::new();
        loop {
            match self.next()? {
                '"' => return Some(text),
                '\\' => text.push(self.escape()?),
                '\0'..' ' => return None,
                other => text.push(other),
            }
        }
    }

    fn escape(&mut self) -> Option<char> {
        Some(match self.next()? {
            same @ ('"' | '\\' | '/') => same,
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'u' => {
                let unit = self.hex()?;
                let low = if (0xd800..0xdc00).contains(&unit) && self.eat("\\u") { self.hex()? } else { 0 };
                char::decode_utf16([unit, low]).next()?.ok()?
            }
            _ => return None,
        })
    }

    fn hex(&mut self) -> Option<u16> {
        (0..4).try_fold(0, |unit, _| Some(unit << 4 | self.next()?.to_digit(16)? as u16))
    }

    fn number(&mut self) -> Option<String> {
        let start = self.rest;
        self.eat("-");
        if !self.eat("0") {
            self.digits()?;
        }
        if self.eat(".") {
            self.digits()?;
        }
        if self.eat("e") || self.eat("E") {
            let _ = self.eat("+") || self.eat("-");
            self.digits()?;
        }
        Some(start[..start.len() - self.rest.len()].into())
    }

    fn digits(&mut self) -> Option<()> {
        let before = self.rest.len();
        self.rest = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
        (self.rest.len() < before).then_some(())
    }

    fn token(&mut self, text: &str) -> bool {
        self.rest = self.rest.trim_start_matches(SPACE);
        self.eat(text)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).inspect(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|c| self.rest = &self.rest[c.len_utf8()..])
    }
}
