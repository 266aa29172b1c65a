//! Values that text would lose, in jobs, copies, repairs and followers.
