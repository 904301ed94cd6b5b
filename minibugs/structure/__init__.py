"""What can be proven about a graph: its independent parts, conjugacy, and sums that factorise."""
