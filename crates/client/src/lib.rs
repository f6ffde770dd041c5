//! What a user can see and do with their own kubeconfig, for the command line and the console.
