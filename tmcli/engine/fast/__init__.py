"""Speed tricks. Each gives the stock model's result, and tests hold it to that."""
