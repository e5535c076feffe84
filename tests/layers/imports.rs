//! Which file of a crate uses which, with every path followed to the file that defines its item.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, Item, ItemMod, ItemUse, Macro, Token, UseTree, Visibility};

/// The segments of a path. A module's own starts below the crate's root.
type Segments = Vec<String>;

/// Files are relative to the folder of `lib.rs`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Import {
    pub from: PathBuf,
    /// The file that defines the item.
    pub to: PathBuf,
    /// The last module that the path names. It differs from `to` if it re-exports the item.
    pub through: PathBuf,
    /// `from` only passes the item on, and so does not depend on it.
    pub is_reexport: bool,
}

/// `read` gives the text of a file, if it exists. Modules under `#[cfg(test)]` are left out.
pub fn of_crate(read: impl Fn(&Path) -> Option<String>) -> Vec<Import> {
    let mut modules = Modules::default();
    modules.load(Vec::new(), "lib.rs".into(), &read);
    let mut imports = Vec::new();
    for (name, module) in &modules.0 {
        for (path, is_reexport) in &module.paths {
            if let Some(Target::Item { defined, through }) = modules.resolve(name, path) {
                let [to, through] = [defined, through].map(|it| modules.0[&it].file.clone());
                let from = module.file.clone();
                imports.push(Import { from, to, through, is_reexport: *is_reexport });
            }
        }
    }
    imports.sort();
    imports.dedup();
    imports
}

#[derive(Default)]
struct Modules(BTreeMap<Segments, Module>);

#[derive(Default)]
struct Module {
    file: PathBuf,
    /// The names that `use` brings into scope, and what each stands for.
    aliases: BTreeMap<String, Segments>,
    /// Every path in its code, and whether that is a re-export.
    paths: Vec<(Segments, bool)>,
    /// The modules that it declares without a body.
    children: Vec<String>,
}

enum Target {
    Module(Segments),
    Item { defined: Segments, through: Segments },
}

impl Modules {
    fn load(&mut self, name: Segments, file: PathBuf, read: &impl Fn(&Path) -> Option<String>) {
        let text = read(&file).unwrap_or_else(|| panic!("{} is missing", file.display()));
        let mut module = Module { file, ..Module::default() };
        module.visit_file(&syn::parse_file(&text).unwrap());
        for child in &module.children {
            let name = [&name[..], std::slice::from_ref(child)].concat();
            let stem = PathBuf::from_iter(&name);
            let file = Some(stem.with_extension("rs")).filter(|file| read(file).is_some());
            self.load(name, file.unwrap_or_else(|| stem.join("mod.rs")), read);
        }
        self.0.insert(name, module);
    }

    /// What `path` means in the module `scope`; `None` if it leads out of the crate.
    fn resolve(&self, scope: &Segments, path: &[String]) -> Option<Target> {
        let mut at = scope.clone();
        for (index, segment) in path.iter().enumerate() {
            let child = [&at[..], std::slice::from_ref(segment)].concat();
            let is_child = self.0.contains_key(&child);
            // A module and a function may share a name. Only the module can have more behind it.
            let alias = self.0[&at].aliases.get(segment);
            let alias = alias.filter(|_| !is_child || index + 1 == path.len());
            at = match (segment.as_str(), alias) {
                ("crate", _) => Vec::new(),
                ("self", _) => at,
                ("super", _) => at.split_last()?.1.to_vec(),
                (_, Some(alias)) => match self.resolve(&at, alias)? {
                    Target::Module(module) => module,
                    Target::Item { defined, .. } => {
                        return Some(Target::Item { defined, through: at });
                    }
                },
                _ if is_child => child,
                _ if index == 0 => return None,
                _ => return Some(Target::Item { defined: at.clone(), through: at }),
            };
        }
        Some(Target::Module(at))
    }
}

impl Module {
    fn add_use(&mut self, mut path: Segments, tree: &UseTree, is_reexport: bool) {
        let (last, name) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, is_reexport);
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|it| self.add_use(path.clone(), it, is_reexport));
            }
            // Its names cannot be followed, so it counts as a use of the whole module.
            UseTree::Glob(_) => {
                path.push("*".into());
                return self.paths.push((path, false));
            }
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        let own_name = if last == "self" { path.last().cloned() } else { Some(last.to_string()) };
        path.push(last.to_string());
        // `use anyhow::anyhow` must not hide the crate behind its macro.
        if let Some(name) = name.or(own_name).filter(|name| *name != path[0]) {
            self.aliases.insert(name, path.clone());
        }
        self.paths.push((path, is_reexport));
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(ItemMod { attrs, .. }) | Item::Use(ItemUse { attrs, .. })
                if attrs.iter().any(is_cfg_test) => {}
            Item::Mod(ItemMod { ident, content: None, .. }) => {
                self.children.push(ident.to_string());
            }
            Item::Use(ItemUse { tree, vis, .. }) => {
                self.add_use(Vec::new(), tree, !matches!(vis, Visibility::Inherited));
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.push((path.segments.iter().map(|it| it.ident.to_string()).collect(), false));
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &Macro) {
        let arguments = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
        arguments.iter().flatten().for_each(|argument| self.visit_expr(argument));
        visit::visit_macro(self, call);
    }
}

fn is_cfg_test(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cfg")
        && attribute.parse_args::<syn::Ident>().is_ok_and(|condition| condition == "test")
}
