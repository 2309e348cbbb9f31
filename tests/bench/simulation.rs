//! `cargo bench --bench simulation -- FIRST END` runs the fault simulation on those seeds, in the release build.

use trama_tests::simulation::Simulation;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), String> {
    let numbers = Vec::from_iter(std::env::args().filter_map(|word| word.parse().ok()));
    let seeds = if let [first, end] = numbers[..] { first..end } else { 0..10_000 };
    println!("{:#?}", Simulation::prepare().await.run(seeds, None).await?);
    Ok(())
}
