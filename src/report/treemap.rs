//! Divides a rectangle among weights, in tiles that are as near to squares as their order allows.

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rect {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl Rect {
    /// The strip along the shorter side that takes `share` of the area, and the rest.
    fn split(self, share: f64) -> (Rect, Rect) {
        self.cut(share, self.width >= self.height)
    }

    fn cut(self, share: f64, side_by_side: bool) -> (Rect, Rect) {
        if side_by_side {
            let width = self.width * share;
            (Rect { width, ..self }, Rect { x: self.x + width, width: self.width - width, ..self })
        } else {
            let height = self.height * share;
            (Rect { height, ..self }, Rect { y: self.y + height, height: self.height - height, ..self })
        }
    }
}

/// A tile for each weight, in order. The weights are above zero, and best sorted largest first.
pub fn tiles(mut weights: &[u64], mut free: Rect) -> Vec<Rect> {
    let mut tiles = Vec::new();
    while !weights.is_empty() {
        // Tiles are added to a strip until one more would make its thinnest tile thinner.
        let worst = |count| strip(weights, count, free).0.into_iter().map(thinness).fold(1.0, f64::max);
        let count = (1..weights.len()).find(|&count| worst(count + 1) > worst(count)).unwrap_or(weights.len());
        let (placed, rest) = strip(weights, count, free);
        tiles.extend(placed);
        (weights, free) = (&weights[count..], rest);
    }
    tiles
}

/// The first `count` weights as one strip of `free`, and what is left of it.
fn strip(weights: &[u64], count: usize, free: Rect) -> (Vec<Rect>, Rect) {
    let mut left: u64 = weights[..count].iter().sum();
    let (mut strip, rest) = free.split(left as f64 / weights.iter().sum::<u64>() as f64);
    let take = |&weight: &u64| {
        let (tile, after) = strip.cut(weight as f64 / left as f64, free.width < free.height);
        (strip, left) = (after, left - weight);
        tile
    };
    (weights[..count].iter().map(take).collect(), rest)
}

fn thinness(tile: Rect) -> f64 {
    tile.width.max(tile.height) / tile.width.min(tile.height)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn areas_match_weights_and_no_tiles_overlap() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in 1..40 {
            let weights: Vec<u64> = (0..count).map(|_| random.u64(1..100).pow(2)).collect();
            let tiles = tiles(&weights, Rect { x: 0.0, y: 0.0, width: 300.0, height: 200.0 });
            let total = weights.iter().sum::<u64>() as f64;
            assert_eq!(tiles.len(), count);
            for (index, (a, &weight)) in tiles.iter().zip(&weights).enumerate() {
                assert!((a.width * a.height - 60_000.0 * weight as f64 / total).abs() < 1e-6);
                assert!(a.x + a.width < 300.001 && a.y + a.height < 200.001);
                for b in &tiles[..index] {
                    let across = (a.x + a.width).min(b.x + b.width) - a.x.max(b.x);
                    let down = (a.y + a.height).min(b.y + b.height) - a.y.max(b.y);
                    assert!(across.min(down) < 1e-6, "{a:?} overlaps {b:?}");
                }
            }
        }
    }
}
