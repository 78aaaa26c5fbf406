# Makes one run in four shards, every Monday.
# Needs the Secret paxcast-publisher, whose `token` has the role publisher.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: paxcast-run
spec:
  schedule: "0 3 * * 1"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      completionMode: Indexed
      # Keep both equal to the number after the slash in --shard.
      completions: 4
      parallelism: 4
      backoffLimitPerIndex: 3
      ttlSecondsAfterFinished: 604800
      template:
        spec:
          automountServiceAccountToken: false
          # Kubernetes would otherwise set PAXCAST_* variables for the Service.
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            fsGroup: 10001
            seccompProfile: { type: RuntimeDefault }
          restartPolicy: Never
          containers:
            - name: shard
              image: paxcast:slim
              args:
                - run
                - --shard=$(INDEX)/4
                - --job=$(JOB)
                - --workers=2
              env:
                - { name: PAXCAST_URL, value: "http://paxcast:8470" }
                - name: PAXCAST_TOKEN
                  valueFrom:
                    secretKeyRef: { name: paxcast-publisher, key: token }
                - name: INDEX
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
                - name: JOB
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
              resources:
                requests: { cpu: "2", memory: 3Gi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: scratch, mountPath: /tmp }
          volumes:
            - name: scratch
              emptyDir: {}
