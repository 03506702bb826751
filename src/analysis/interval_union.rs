//! An interval union: the sorted, disjoint segments of many live ranges, each with its owner.
//!
//! A long union is kept in pages, so that an edit moves a bounded number of segments. Most have one page.

use super::{LiveRange, Point, Segment};
use std::ops::Range;

const LONGEST_PAGE: usize = if cfg!(test) { 4 } else { 512 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OwnedSegment<T> {
    pub start: Point,
    pub end: Point,
    pub owner: T,
}

#[derive(Clone)]
pub struct IntervalUnion<T> {
    /// All pages but the last, each with the end of its last segment. None is empty.
    earlier: Vec<(Point, Vec<OwnedSegment<T>>)>,
    last: Vec<OwnedSegment<T>>,
}

impl<T> Default for IntervalUnion<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> From<Vec<OwnedSegment<T>>> for IntervalUnion<T> {
    fn from(sorted: Vec<OwnedSegment<T>>) -> Self {
        IntervalUnion { earlier: Vec::new(), last: sorted }
    }
}

/// `partition_point` for an answer that is likely to be near the front.
#[inline]
pub fn gallop<T>(items: &[T], is_before: impl Fn(&T) -> bool) -> usize {
    let mut bound = 1;
    while bound <= items.len() && is_before(&items[bound - 1]) {
        bound *= 2;
    }
    bound / 2 + items[bound / 2..(bound - 1).min(items.len())].partition_point(is_before)
}

#[inline]
fn ending_after<T>(page: &[OwnedSegment<T>], point: Point) -> &[OwnedSegment<T>] {
    &page[page.partition_point(|each| each.end <= point)..]
}

impl<T: Copy + PartialEq> IntervalUnion<T> {
    pub fn is_empty(&self) -> bool {
        self.last.is_empty() && self.earlier.is_empty()
    }

    /// Exact while there is one page.
    pub fn rough_len(&self) -> usize {
        self.earlier.len() * LONGEST_PAGE * 3 / 4 + self.last.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &OwnedSegment<T>> {
        self.during(Point::default()..Point::MAX)
    }

    pub fn covers(&self, point: Point) -> bool {
        ending_after(self.page(self.page_at(point)), point).first().is_some_and(|next| next.start <= point)
    }

    /// The number of the page that has the first segment to end after `point`, or else of the last.
    #[inline]
    fn page_at(&self, point: Point) -> usize {
        self.earlier.partition_point(|&(end, _)| end <= point)
    }

    #[inline]
    fn page(&self, number: usize) -> &[OwnedSegment<T>] {
        self.earlier.get(number).map_or(&self.last, |(_, page)| page)
    }

    #[inline]
    fn page_mut(&mut self, number: usize) -> &mut Vec<OwnedSegment<T>> {
        self.earlier.get_mut(number).map_or(&mut self.last, |(_, page)| page)
    }

    /// The segments that overlap `span`.
    #[inline]
    pub fn during(&self, span: Range<Point>) -> impl Iterator<Item = &OwnedSegment<T>> {
        let mut number = self.page_at(span.start);
        let mut ahead = ending_after(self.page(number), span.start).iter();
        std::iter::from_fn(move || {
            if ahead.len() == 0 && number < self.earlier.len() {
                number += 1;
                ahead = self.page(number).iter();
            }
            ahead.next().filter(|each| each.start < span.end)
        })
    }

    /// From the start of the first segment that overlaps `span` to the end of the last.
    #[inline]
    pub fn extent(&self, span: &Range<Point>) -> Option<(Point, Point)> {
        if self.is_empty() {
            return None;
        }
        let first = self.page_at(span.start);
        let last = self.page_at(span.end);
        let onwards = ending_after(self.page(first), span.start);
        let start = onwards.first().map(|each| each.start).filter(|&start| start < span.end)?;
        let tail = if first == last { onwards } else { self.page(last) };
        let within = &tail[..gallop(tail, |each| each.start < span.end)];
        Some((start, within.last().map_or_else(|| self.earlier[last - 1].0, |each| each.end)))
    }

    /// Calls `test` with each overlap of `range` and a segment of the union, until it returns true.
    #[inline]
    pub fn any_overlap(&self, range: &LiveRange, mut test: impl FnMut(Point, &OwnedSegment<T>) -> bool) -> bool {
        if self.is_empty() {
            return false;
        }
        let mut segments = &range.segments[..];
        let mut number = self.page_at(range.start());
        let mut ahead = ending_after(self.page(number), range.start());
        while let Some(segment) = segments.first() {
            let Some(owned) = ahead.first() else {
                if number == self.earlier.len() {
                    break;
                }
                number = self.page_at(segment.start).max(number + 1);
                ahead = self.page(number);
                continue;
            };
            if owned.end <= segment.start {
                ahead = &ahead[gallop(ahead, |each| each.end <= segment.start)..];
            } else if segment.end <= owned.start {
                segments = &segments[gallop(segments, |each| each.end <= owned.start)..];
            } else if test(segment.start, owned) {
                return true;
            } else if owned.end <= segment.end {
                ahead = &ahead[1..];
            } else {
                segments = &segments[1..];
            }
        }
        false
    }

    /// `range` must overlap no segment.
    pub fn add(&mut self, range: &LiveRange, owner: T) {
        self.edit_pages(range, |page, segments| {
            // Merge from the back, so that each old segment moves once.
            let mut unmoved = page.len();
            let mut pending = segments.len();
            page.resize(unmoved + pending, OwnedSegment { start: Point::MAX, end: Point::MAX, owner });
            for segment in segments.iter().rev() {
                let position = page[..unmoved].partition_point(|each| each.start < segment.start);
                page.copy_within(position..unmoved, position + pending);
                unmoved = position;
                pending -= 1;
                page[position + pending] = OwnedSegment { start: segment.start, end: segment.end, owner };
            }
        });
    }

    /// Undoes [`IntervalUnion::add`].
    pub fn remove(&mut self, range: &LiveRange, owner: T) {
        self.edit_pages(range, |page, segments| {
            let ends = [segments[0].start, segments[segments.len() - 1].end];
            let [first, last] = ends.map(|point| page.partition_point(|each| each.start < point));
            page.extract_if(first..last, |each| each.owner == owner).for_each(drop);
        });
    }

    /// Adds `new`, which becomes one with the segments that it overlaps, under the owner of the earliest.
    pub fn fuse(&mut self, new: OwnedSegment<T>) {
        let first = self.page_at(new.start);
        let last = self.page_at(new.end);
        let overlaps_next =
            last > first + 1 || last > first && self.page(last).first().is_some_and(|next| next.start < new.end);
        if overlaps_next {
            let before: Vec<_> = self.earlier.drain(first..last).flat_map(|(_, page)| page).collect();
            self.page_mut(first).splice(..0, before);
        }
        self.edit(first, |page| fuse_within(page, new));
    }

    pub fn move_points(&mut self, moved: &impl Fn(Point) -> Point) {
        for (end, _) in self.earlier.iter_mut() {
            *end = moved(*end);
        }
        let all = self.earlier.iter_mut().flat_map(|(_, page)| page).chain(&mut self.last);
        for each in all {
            (each.start, each.end) = (moved(each.start), moved(each.end));
        }
    }

    /// Gives `change` each page with the segments of `range` that belong in it.
    #[inline]
    fn edit_pages(&mut self, range: &LiveRange, change: impl Fn(&mut Vec<OwnedSegment<T>>, &[Segment])) {
        let mut rest = &range.segments[..];
        while let Some(first) = rest.first() {
            let number = self.page_at(first.start);
            let count = self.earlier.get(number).map_or(rest.len(), |&(end, _)| gallop(rest, |each| each.start < end));
            self.edit(number, |page| change(page, &rest[..count]));
            rest = &rest[count..];
        }
    }

    #[inline]
    fn edit(&mut self, number: usize, change: impl FnOnce(&mut Vec<OwnedSegment<T>>)) {
        let page = self.page_mut(number);
        change(page);
        if page.len() > LONGEST_PAGE || number < self.earlier.len() {
            self.repair(number);
        }
    }

    /// Cuts up a page that has grown too long, drops one that is empty, and notes where it now ends.
    fn repair(&mut self, number: usize) {
        let page = self.page_mut(number);
        let Some(end) = page.last().map(|each| each.end) else {
            self.earlier.remove(number);
            return;
        };
        let mut fronts = Vec::new();
        if page.len() > LONGEST_PAGE {
            let rest = page.split_off(page.len() - LONGEST_PAGE / 2);
            let front = std::mem::replace(page, rest);
            fronts.extend(front.chunks(LONGEST_PAGE * 3 / 4).map(|part| (part[part.len() - 1].end, part.to_vec())));
        }
        if let Some((own, _)) = self.earlier.get_mut(number) {
            *own = end;
        }
        self.earlier.splice(number..number, fronts);
    }
}

fn fuse_within<T: Copy>(page: &mut Vec<OwnedSegment<T>>, new: OwnedSegment<T>) {
    let first = page.partition_point(|each| each.end <= new.start);
    let last = first + page[first..].iter().take_while(|each| each.start < new.end).count();
    if first == last {
        return page.insert(first, new);
    }
    let earliest = if page[first].start <= new.start { page[first] } else { new };
    page[first] = OwnedSegment { end: new.end.max(page[last - 1].end), ..earliest };
    page.drain(first + 1..last);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(rng: &mut fastrand::Rng, longest: u64) -> Range<Point> {
        let start = rng.u64(..400);
        Point::from_raw(start)..Point::from_raw(start + rng.u64(1..longest))
    }

    fn range(rng: &mut fastrand::Rng) -> LiveRange {
        let mut spans: Vec<_> = (0..rng.usize(1..4)).map(|_| span(rng, 6)).collect();
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|later, first| later.start < first.end);
        let segments = spans.into_iter().map(|span| Segment { start: span.start, end: span.end, value: 0 });
        LiveRange { segments: segments.collect(), ..LiveRange::default() }
    }

    fn assert_agrees(union: &IntervalUnion<u32>, plain: &[OwnedSegment<u32>], rng: &mut fastrand::Rng) {
        let overlapping = |span: Range<Point>| -> Vec<_> {
            plain.iter().copied().filter(|each| each.start < span.end && span.start < each.end).collect()
        };
        let span = span(rng, 90);
        let range = range(rng);
        let mut met = Vec::new();
        let expected = overlapping(span.clone());
        assert_eq!(union.extent(&span), expected.first().zip(expected.last()).map(|(a, b)| (a.start, b.end)));
        assert_eq!(union.during(span).copied().collect::<Vec<_>>(), expected);
        union.any_overlap(&range, |_, &each| {
            met.push(each);
            false
        });
        assert_eq!(met, range.segments.iter().flat_map(|each| overlapping(each.start..each.end)).collect::<Vec<_>>());
    }

    #[test]
    fn pages_answer_as_one_list_does_while_ranges_come_and_go() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut union = IntervalUnion::default();
        let mut plain = Vec::new();
        let mut held = Vec::new();
        for owner in 0..5000 {
            let new = range(&mut rng);
            if !union.any_overlap(&new, |_, _| true) {
                union.add(&new, owner);
                plain.extend(new.segments.iter().map(|each| OwnedSegment { start: each.start, end: each.end, owner }));
                plain.sort_by_key(|each| each.start);
                held.push((new, owner));
            } else if rng.u8(..3) == 0 {
                let (old, owner) = held.swap_remove(rng.usize(..held.len()));
                union.remove(&old, owner);
                plain.retain(|each| each.owner != owner);
            }
            assert_agrees(&union, &plain, &mut rng);
        }
        assert!(union.earlier.len() > 4);
    }

    #[test]
    fn segments_fuse_across_pages() {
        for seed in 0..50 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut union = IntervalUnion::default();
            let mut plain = Vec::new();
            for owner in 0..120 {
                let Range { start, end } = span(&mut rng, if owner % 30 == 29 { 80 } else { 4 });
                union.fuse(OwnedSegment { start, end, owner });
                fuse_within(&mut plain, OwnedSegment { start, end, owner });
                assert_agrees(&union, &plain, &mut rng);
            }
        }
    }
}
