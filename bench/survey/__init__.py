"""Every public function, through each way of calling it. A topic is a module with `cases()`."""
