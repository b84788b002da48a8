//! Values that remember where in the file they were typed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::{Spanned, Tagged};

use super::yaml::{Mistake, Position};
use crate::domain::policy::values;

/// A key's value and its place. Tells an absent key from one left blank, which is usually an indentation slip.
pub struct Field<T>(Option<(Option<T>, Position)>);

/// A list, or one value standing for a list of one.
pub struct List(Vec<(Word, Option<Position>)>);

/// A key or a value of a tag.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Word {
    pub text: String,
    /// Whether it is marked `!!str`, which says that it is meant as typed, however odd it looks.
    pub is_meant: bool,
}

const STRING_TAG: &str = "tag:yaml.org,2002:str";

impl<T> Field<T> {
    pub fn place(&self) -> Option<Position> {
        self.0.as_ref().map(|(_, place)| *place)
    }

    pub fn get(&self) -> Result<Option<(&T, Position)>, Mistake> {
        match &self.0 {
            None => Ok(None),
            Some((Some(value), place)) => Ok(Some((value, *place))),
            Some((None, place)) => {
                Err(place.mistake("this has no value: give it one, indent the lines that belong to it, or remove it"))
            }
        }
    }

    /// What `read` makes of a section, or the default if there is none.
    pub fn section<U: Default>(&self, read: impl FnOnce(&T) -> Result<U, Mistake>) -> Result<U, Mistake> {
        self.get()?.map_or_else(|| Ok(U::default()), |(section, _)| read(section))
    }
}

impl<T: Default> Field<T> {
    /// An absent section is one with none of its keys.
    pub fn or_empty(self) -> Result<T, Mistake> {
        self.get()?;
        Ok(self.0.and_then(|(section, _)| section).unwrap_or_default())
    }
}

impl Field<String> {
    /// The value as `read` understands it. An error from `read` points at the value.
    pub fn read<U>(&self, read: impl FnOnce(&str) -> Result<U, String>) -> Result<Option<U>, Mistake> {
        self.get()?.map(|(value, place)| read(value).map_err(|message| place.mistake(message))).transpose()
    }
}

impl Field<bool> {
    pub fn or(&self, default: bool) -> Result<bool, Mistake> {
        Ok(self.get()?.map_or(default, |(flag, _)| *flag))
    }
}

impl<T> Field<Vec<Field<T>>> {
    pub fn items(&self) -> Result<Vec<(&T, Position)>, Mistake> {
        self.get()?.into_iter().flat_map(|(items, _)| items).filter_map(|item| item.get().transpose()).collect()
    }
}

impl Field<BTreeMap<String, Field<String>>> {
    /// By name, in lower case. `noun` is what an error calls a name.
    pub fn read_by_name<U>(
        &self,
        noun: &str,
        read: impl Fn(&str) -> Result<U, String>,
    ) -> Result<BTreeMap<String, U>, Mistake> {
        let mut all = BTreeMap::new();
        for (name, value) in self.get()?.into_iter().flat_map(|(given, _)| given) {
            value.read(|text| {
                let name = values::name(name)?.to_lowercase();
                match all.insert(name.clone(), read(text)?) {
                    Some(_) => Err(format!("duplicate {noun} `{name}`: they match in any letter case, so keep one")),
                    None => Ok(()),
                }
            })?;
        }
        Ok(all)
    }
}

impl Field<List> {
    pub fn read_each<U>(&self, read: impl Fn(&str) -> Result<U, String>) -> Result<Option<Vec<U>>, Mistake> {
        self.get()?.map(|(list, place)| list.read_each(place, read)).transpose()
    }
}

impl List {
    pub fn read_each<U>(&self, place: Position, read: impl Fn(&str) -> Result<U, String>) -> Result<Vec<U>, Mistake> {
        self.read_each_word(place, |word| read(&word.text))
    }

    pub fn read_each_word<U>(
        &self,
        place: Position,
        read: impl Fn(&Word) -> Result<U, String>,
    ) -> Result<Vec<U>, Mistake> {
        if self.0.is_empty() {
            return Err(place.mistake("this list is empty: add a value, or remove the key"));
        }
        let read_item = |(word, own): &(Word, Option<Position>)| {
            read(word).map_err(|message| own.unwrap_or(place).mistake(message))
        };
        self.0.iter().map(read_item).collect()
    }
}

impl<T> Default for Field<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Field<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<Option<T>>::deserialize(deserializer)?;
        Ok(Self(Some((spanned.value, spanned.referenced.into()))))
    }
}

impl<T: JsonSchema> JsonSchema for Field<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        // Any scalar is read as the text that was typed, so `floor: 5` is as good as `floor: "5"`.
        if T::schema_id() == String::schema_id() {
            json_schema!({ "type": ["string", "number", "boolean"] })
        } else {
            T::json_schema(generator)
        }
    }
}

impl JsonSchema for Word {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        String::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

impl JsonSchema for List {
    fn schema_name() -> Cow<'static, str> {
        "List".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let scalar = Field::<String>::json_schema(generator);
        json_schema!({ "anyOf": [scalar, { "type": "array", "items": scalar, "minItems": 1 }] })
    }
}

impl<'de> Deserialize<'de> for List {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Items(List);
        impl<'de> Deserialize<'de> for Items {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(ListVisitor).map(Self)
            }
        }
        let Tagged(Items(mut list), tag) = Tagged::deserialize(deserializer)?;
        if let [(word, None)] = list.0.as_mut_slice() {
            word.is_meant = tag.as_deref() == Some(STRING_TAG);
        }
        Ok(list)
    }
}

impl<'de> Deserialize<'de> for Word {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Tagged(text, tag) = Tagged::deserialize(deserializer)?;
        Ok(Self { text, is_meant: tag.as_deref() == Some(STRING_TAG) })
    }
}

/// A section, or the list that stands for its main key.
pub enum ListOr<T> {
    List(List),
    Section(T),
}

impl<T: JsonSchema> JsonSchema for ListOr<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [List::json_schema(generator), T::json_schema(generator)] })
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for ListOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListOrVisitor(std::marker::PhantomData))
    }
}

struct ListOrVisitor<T>(std::marker::PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListOrVisitor<T> {
    type Value = ListOr<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, a list of values, or a section")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        ListVisitor.visit_str(text).map(ListOr::List)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Self::Value, E> {
        ListVisitor.visit_u64(value).map(ListOr::List)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Self::Value, E> {
        ListVisitor.visit_i64(value).map(ListOr::List)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, sequence: A) -> Result<Self::Value, A::Error> {
        ListVisitor.visit_seq(sequence).map(ListOr::List)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        T::deserialize(de::value::MapAccessDeserializer::new(map)).map(ListOr::Section)
    }
}

struct ListVisitor;

impl<'de> Visitor<'de> for ListVisitor {
    type Value = List;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value or a list of values")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<List, E> {
        Ok(List(vec![(Word { text: text.to_owned(), is_meant: false }, None)]))
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<List, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<List, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<List, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<List, E> {
        Err(E::custom("YAML reads this as a number, so 1.10 would match 1.1: put it in quotes"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<List, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element::<Spanned<Word>>()? {
            items.push((item.value, Some(item.referenced.into())));
        }
        Ok(List(items))
    }
}
