//! The manual's recipes, on a ledger in a directory. The PostgreSQL suite runs them too.

#[path = "mod.rs"]
mod recipes;
#[path = "../ledger/site.rs"]
mod site;
#[path = "../support/mod.rs"]
mod support;

#[test]
fn the_manual_shows_the_code_that_is_tested() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let read = |path| std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    let manual = read(root.join("docs/recipes.md")) + &read(root.join("docs/http.md"));
    let recipes: Vec<_> = std::fs::read_dir(root.join("tests/recipes/book")).unwrap().collect();
    assert!(!recipes.is_empty());
    for recipe in recipes.into_iter().map(|entry| entry.unwrap().path()) {
        assert!(
            manual.contains(&read(recipe.clone())),
            "{} is not in the manual",
            recipe.display()
        );
    }
}
