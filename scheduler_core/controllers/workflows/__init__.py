"""The controllers of CronJobs, JobFlows and JobTemplates. Each acts on the Jobs that it sees."""
