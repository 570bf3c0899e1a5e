"""What a study measures besides prediction: the request, and each rule's estimates."""
